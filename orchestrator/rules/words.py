"""What the rules say to a model. Every text here reaches M through an event that holds it."""

import re

from projections.state.session import Agent, Request, Session
from projections.views.display import brief

MAX_RECEIPT_ITEMS = 20
MIN_RESULT_CHARS = 200

EMPTY = "Your reply was empty. Go on with the task, or give your final answer as text."
CUT = (
    "Your reply was cut off, so it was discarded and no tool ran. Send it again in smaller steps: "
    "write a long file in parts, and keep the answer short."
)
REPEATING = (
    "You have made the same call and got the same result three times running. Try something "
    "else, or say what blocks you. At six, the request stops."
)
LAST_TURN = "This is your last turn: call no tool. Answer with what you have found so far."
SUMMARISE = (
    "Summarise the conversation so far for yourself: the summary will replace it. Keep what the "
    "user asked for and forbade, what you learned (exact paths, names, errors), what you changed, "
    "what failed, and the next steps. Reply with the summary alone, in under {words} words, and "
    "call no tool."
)
NOT_RUN = "Error: not run, because the request ended first ({why})."
INTERRUPTED = "Error: interrupted, because the request ended ({why})."
UNREPORTED = "The program ended its turn without reporting this call's outcome."
ATTACHED = "Works from a program that the user runs, through `orq mcp`."
TOO_LONG = "Your last turn brought more than fits, so it is left out. Ask for less at a time."
_HEADING = re.compile(r"^(?=## .*: (done|failed|limit|cancelled)$)", re.MULTILINE)


def denied(by: str, why: str = "") -> str:
    advice = (
        f"They say: {why}" if why else "Do not try to get round it: go on without it, or say so."
    )
    return f"Error (permission): denied by {by}. {advice}"


def unknown_tool(name: str, agent: Agent) -> str:
    offered = ", ".join(agent.profile.prompt.tools)
    return f"Error (schema): the tool {brief(name, 64)!r} does not exist. You have: {offered}."


def check_failed(command: str, output: str) -> str:
    return (
        f"The task is not done until `{command}` passes, and it failed. Fix the cause.\n\n{output}"
    )


def setup_failed(command: str, output: str) -> str:
    return f"Your folder's set-up command, `{command}`, failed:\n\n{output}"


def unfinished(status: str, why: str, results: str) -> str:
    text = (
        f"Your last request ended unfinished ({status}: {brief(why)}). Go on with it only if asked."
    )
    return f"{text} You had not read these results:\n\n{results}" if results else text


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
        parts.append(f"## {task.agent}: {result.status}\n{receipt}\n\n{text}")
    return "\n\n".join(parts)


def wake(session: Session, tasks: list[Request], room_chars: int) -> str:
    lead = "Your colleagues have answered. Status, files and commands come from the log.\n\n"
    return lead + results(session, tasks, room_chars)


def _receipt(session: Session, task: Request, items: int) -> str:
    agent = session.agents[task.agent]
    commands = [
        f"`{brief(command, 100)}` " + ("(no exit status)" if status is None else f"(exit {status})")
        for command, status in task.commands
    ]
    lines = [
        f"Task: {brief(task.text, 100)}" if items else "",
        f"Files changed: {_some([brief(path) for path in task.files], items)}",
        f"By its colleagues: {_some([*map(brief, task.below)], items)}" if task.below else "",
        f"Commands: {_some(commands, items)}",
        agent.profile.branch and "Its changes are in its own copy until you call integrar.",
        agent.save_error and f"They could not be committed: {brief(agent.save_error)}",
    ]
    return "\n".join(filter(None, lines))


def _some(all: list[str], items: int) -> str:
    if len(all) <= items:
        return ", ".join(all) or "none"
    return f"{len(all)}, ending with {', '.join(all[-items:])}" if items else str(len(all))


def roster(agent: Agent) -> str:
    def line(colleague: Agent) -> str:
        task = colleague.request or colleague.latest
        state = "no task" if not task else task.result.status if task.result else "running"
        dismissed = ", dismissed" if colleague.dismissed else ""
        return f"- {colleague.name} ({state}{dismissed})" + (
            f": {brief(task.text)}" if task else ""
        )

    return "\n".join(["Your colleagues:", *map(line, agent.colleagues)]) if agent.colleagues else ""


def recap(agent: Agent, summary: str, warning: str = "") -> str:
    """What stands for the turns that M no longer holds. The request in hand follows it."""
    steers = agent.queue[0].steers
    parts = [
        agent.update,
        f"Summary of your earlier turns:\n{summary}" if summary else "Earlier turns are left out.",
        warning,
        roster(agent),
        "\n".join(["The user added to the request:", *steers]) if steers else "",
        "The request in hand:",
    ]
    return "\n\n".join(filter(None, parts))
