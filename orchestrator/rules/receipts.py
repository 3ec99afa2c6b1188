"""What a parent reads of its colleagues: their words, each under a receipt from the log."""

import re

from msgspec.structs import replace

from events.words import exit_words
from projections.state.session import Agent, Ran, Request, Session
from projections.views.display import brief
from projections.views.worktrees import outlook, worktree_view

MAX_RECEIPT_ITEMS = 20
MIN_RESULT_CHARS = 200
MAX_COMMAND_CHARS = 100
MAX_LATE_FILES = 5

_HEADING = re.compile(r"^(?=## .*: (done|failed|limit|cancelled|question)$)", re.MULTILINE)


def results(session: Session, tasks: list[Request], room_chars: int) -> str:
    """Each task's receipt and words, in the order tasked. Short ones leave room for long ones."""
    ended = [(task, task.result) for task in tasks if task.result]
    for items in (MAX_RECEIPT_ITEMS, 3, 0):
        receipts = [_receipt(session, task, items) for task, _ in ended]
        if sum(map(len, receipts)) <= room_chars // 2:
            break
    share = room_chars = room_chars - sum(map(len, receipts))
    for done, length in enumerate(sorted(len(result.text) for _, result in ended)):
        share = max(room_chars // (len(ended) - done), MIN_RESULT_CHARS)
        if length > share:
            break
        room_chars -= length
    parts = []
    for (task, result), receipt in zip(ended, receipts, strict=True):
        text = _HEADING.sub("> ", result.text[:share])  # so that no words pass for a receipt
        if len(result.text) > share:
            text += f"\n[cut: mirar {task.agent} has the rest]"
        status = "question" if result.question else result.status
        parts.append(f"## {task.agent}: {status}\n{receipt}\n\n{text}")
    return "\n\n".join(parts)


def wake(session: Session, tasks: list[Request], room_chars: int) -> str:
    lead = "Your colleagues have answered. For each, facts from the log, then its words.\n\n"
    return lead + results(session, tasks, room_chars)


def _receipt(session: Session, task: Request, items: int) -> str:
    agent = session.agents[task.agent]
    lines = [f"Task: {brief(task.text, 100)}"] if items else []
    lines.append(f"Files changed: {_some([_file(task, path) for path in task.files], items)}")
    if task.below:
        lines.append(f"By its colleagues: {_some([*map(brief, task.below)], items)}")
    commands = [_command(ran) for ran in task.commands if ran is not task.last_check]
    lines.append(f"Commands: {_some(commands, items)}")
    if task.commands_partial:
        lines.append("That list may lack failed commands: the program ran scripts of its own.")
    if task.check:
        lines.append(f"Check: {_verdict(task)}")
    if task.commands:
        lines += _changed_since(session, task)
    if own := worktree_view(agent):
        lines.append("Its changes are in its own copy until you call integrar.")
        lines += outlook(replace(own, off_branch=[]))
        lines += _overlaps(session, task, agent)
    if agent.saved and agent.saved.error:
        lines.append(f"They could not be committed: {brief(agent.saved.error)}")
    if task.result and task.result.question:
        lines.append("It has stopped to ask you. Answer with decir, and it goes on.")
    return "\n".join(lines)


def _overlaps(session: Session, task: Request, agent: Agent) -> list[str]:
    """What its last save could not foresee: the others of its round, and later edits."""
    if not (task.parent and agent.parent and agent.saved):
        return []
    into, since = agent.parent.profile.folder, agent.saved.seq
    isolated = (one for one in task.parent.round if session.agents[one.agent].profile.branch)
    theirs = {path for other in isolated if other is not task for path in other.files}
    paths = [
        brief(path)
        for path in task.files
        if path in theirs or session.changed_at.get((into, path), 0) > since
    ]
    if not paths:
        return []
    return [f"Others changed these too, so they may yet conflict: {_some(paths, MAX_LATE_FILES)}"]


def _file(task: Request, path: str) -> str:
    counts = task.line_counts.get(path)
    return f"{brief(path)} (+{counts[0]} -{counts[1]})" if counts else brief(path)


def _command(ran: Ran) -> str:
    status = exit_words(ran.exit, ran.facts.piped_exit)
    if ran.facts.running and ran.facts.background:
        status = "started in the background"
    elif ran.facts.running:
        status = "still running"
    if ran.facts.last_line:
        status += f": {brief(ran.facts.last_line, MAX_COMMAND_CHARS)!r}"
    return f"`{brief(ran.command, MAX_COMMAND_CHARS)}` ({status})"


def _verdict(task: Request) -> str:
    ran = task.last_check
    if not ran:
        return f"not run, `{brief(task.check, MAX_COMMAND_CHARS)}`"
    if ran.exit == 0 and ran.facts.piped_exit:
        return f"passed only because of its pipe, {_command(ran)}"
    return f"{'passed' if ran.exit == 0 else 'failed'}, {_command(ran)}"


def _changed_since(session: Session, task: Request) -> list[str]:
    """What the check, or else the last command, cannot vouch for, whoever changed it."""
    ran = task.last_check or task.commands[-1]
    folder = session.agents[task.agent].profile.folder
    late = [
        brief(path)
        for (place, path), seq in session.changed_at.items()
        if place == folder and seq > ran.seq
    ]
    if task.last_check:
        return [f"Changed after the check: {_some(late, MAX_LATE_FILES)}"]
    if own := [path for path in late if path in task.files]:
        return [f"Changed after its last command: {_some(own, MAX_LATE_FILES)}"]
    return []


def _some(all: list[str], items: int) -> str:
    if len(all) <= items:
        return ", ".join(all) or "none"
    return f"{len(all)}, ending with {', '.join(all[-items:])}" if items else str(len(all))
