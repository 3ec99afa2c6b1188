"""Runs one hook, at most once. A guard that gave no verdict leaves its call to the user."""

import asyncio
import json
import os

from msgspec.structs import replace

from events.codec import encode
from events.kinds import ToolReturned
from events.rule import denies
from events.values import Change, Facts, HookSaid, Need
from orchestrator.effects import hook_format
from orchestrator.effects.workspaces import workspace
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.rules.hooks import names_of
from orchestrator.settings.imported.found import rules_of
from orchestrator.settings.imported.settings_file import HookCommand
from projections.state.calls import arguments, is_command, subject
from projections.state.requests import mode_of
from projections.state.session import Call
from tools.files.secrets import mask
from tools.history import snapshots
from tools.jobs.job import Job
from tools.pipeline import MAX_LAST_LINE_CHARS, fit
from tools.shell import hints, outside, users
from tools.shell.needs import needs_of
from tools.shell.project_code import Reach
from tools.shell.start import is_confined
from tools.tool import Context, Outcome, ToolError

MAX_TEXT_BYTES = 10_000
UNFINISHED = {
    "timeout": "did not end within {seconds:g} s",
    "unready": "could not start: the sandbox could not be set up",
}
MOVED = (
    "starts the project's code, so it ran in the sandbox, where it exited {exit}. "
    "The rule 'fuera({line})' lets it run outside."
)
MODES = {"plan": "plan", "ask": "default", "edits": "acceptEdits", "yes": "bypassPermissions"}


async def run(work: Work, call: Call, sender: Sender, context: Context) -> None:
    hook = sender.setup.imported.hooks[arguments(call)["number"]]
    assert call.about
    own = Job(context.home, context.job)
    begun = own.running or own.started  # by an earlier daemon
    # A hook runs here, so a guard would not know a path of a worker's clone for the project's.
    root = await workspace(work).root()
    about = replace(call.about, input=_moved(bytes(call.about.input), root, context.folder))
    if work.stop.is_set() and not begun:
        outcome, said = Outcome("not run: the request was stopped", error=True), HookSaid()
    elif hook.condition and not await asyncio.to_thread(_applies, hook, about, context):
        outcome, said = Outcome("not run: its `if` does not match"), HookSaid()
    else:
        if not begun:
            await snapshots.begin(context, until=own.folder / "status")
        outcome, said = await _run(work, hook, about, context)
        rewritten = _moved(said.input.encode(), context.folder, root or ".")
        said = replace(said, input=rewritten.decode())
        outcome = await snapshots.end(context, outcome)
        outcome.changes = _credited(outcome.changes, call.about)
    if changed := [c.path for c in outcome.changes if c.kind == "file" and not c.background]:
        workspace(work).changed()
        if call.about.kind == "change":
            told = f"{said.context}\nIt changed {', '.join(changed[:10])}.".strip()
            said = replace(said, context=told)
    returned = ToolReturned(
        call.id,
        outcome.text,
        outcome.error,
        exit=outcome.exit,
        changes=outcome.changes,
        facts=outcome.facts,
        hook=said,
        agent=work.agent.name,
    )
    work.engine.submit(work.session, returned)
    await work.engine.log.batch.committed.wait()
    await workspace(work).forget(context)


def _credited(changes: tuple[Change, ...], about: Call) -> tuple[Change, ...]:
    """What a formatter does to the file that was just edited is part of that edit."""
    if not (about.kind == "change" and about.result):
        return changes
    edited = {change.path for change in about.result.changes if not change.observed}
    return tuple(replace(c, observed=False) if c.path in edited else c for c in changes)


def _moved(arguments: bytes, old: str | None, new: str) -> bytes:
    """With the folder `new` wherever they name the folder `old`."""
    if not (old and arguments) or old == new:
        return arguments
    plain = encode(json.loads(arguments))  # a character may have been written as an escape
    return plain.replace(encode(old)[1:-1], encode(new)[1:-1])


async def _run(
    work: Work, hook: HookCommand, about: Call, context: Context
) -> tuple[Outcome, HookSaid]:
    given = {
        "session_id": work.session.id,
        "transcript_path": os.devnull,
        "cwd": context.folder,
        "permission_mode": MODES[mode_of(work.agent.queue[0].terms)],
        "hook_event_name": hook.event,
        "tool_name": names_of(about)[0],
        "tool_input": hook_format.tool_input(about, context.folder),
        "tool_use_id": about.id,
        **hook_format.outcome_fields(about, context.folder),
    }
    root = await asyncio.to_thread(_root, hook, work.session.project, context.folder)
    moved = await asyncio.to_thread(_moved_into_sandbox, hook, work, context)
    line = users.UsersLine(
        line=hook.command,
        seconds=hook.seconds,
        sandboxed=hook.sandboxed or bool(moved),
        input=encode(given),
        variables={"CLAUDE_PROJECT_DIR": root},
    )
    try:
        ended = await users.run(line, moved or context, work.stop)
    except (ToolError, OSError) as error:
        return _unfinished(f"could not start: {error}")
    if ended.exit is None:
        why = UNFINISHED.get(ended.ending, "was cut short, and was not run again")
        return _unfinished(why.format(seconds=hook.seconds))

    def shown(text: str) -> str:
        return fit(text, ended.secrets, MAX_TEXT_BYTES)

    why = MOVED.format(exit=ended.exit, line=hook.command)
    if moved and ended.exit not in (0, hook_format.BLOCKS):
        return _unfinished(shown(f"{why} It said: {ended.err or ended.out}"))
    said = hook_format.verdict(about, hook.event, ended.exit, ended.out, ended.err)
    said = replace(said, reason=shown(said.reason), context=shown(said.context))
    if mask(said.input, context.secrets) != said.input:  # it would reach the log
        said = HookSaid(decision="deny", reason="It put a key or token in the call.")
    # uv's own errors have status 2, which looks like a verdict.
    if moved and ended.exit and hints.lacked_network(f"{ended.out}\n{ended.err}"):
        said = replace(said, reason=f"{said.reason}\nThe hook {why}".strip())
    text = shown(f"{ended.out}\n{ended.err}".strip())
    last = (said.reason or text).rpartition("\n")[2] if ended.exit or said.decision else ""
    facts = Facts(last_line=last[:MAX_LAST_LINE_CHARS])
    return Outcome(text or "(no output)", ended.exit != 0, exit=ended.exit, facts=facts), said


def _moved_into_sandbox(hook: HookCommand, work: Work, context: Context) -> Context | None:
    """The context for a hook of the user's that would run what an agent may have written."""
    if hook.sandboxed or not is_confined(context):
        return None
    if outside.allows_outside(work.agent.queue[0].terms.allow, hook.command):
        return None
    reach = Reach(hook.command, context.folder, outside.environment_of(context))
    if not reach.patterns:
        return None
    beside = (os.path.dirname(path) for path in reach.scripts)
    own = [*reach.scripts, *(folder for folder in beside if folder.endswith("/hooks"))]
    return replace(context, readable=(*context.readable, *own))


def _unfinished(why: str) -> tuple[Outcome, HookSaid]:
    return Outcome(f"The hook {why}.", error=True), HookSaid(decision="ask", reason=f"it {why}")


def _root(hook: HookCommand, project: str, folder: str) -> str:
    """A worktree lacks a script that git ignores."""
    if folder == project or set(hook.files_named(project)) <= set(hook.files_named(folder)):
        return folder
    return project


def _applies(hook: HookCommand, call: Call, context: Context) -> bool:
    """A condition that orq cannot read holds, so that a guard is not passed over."""
    rules = rules_of([hook.condition], context.folder, context.env.get("HOME", "/"), grants=False)
    about = subject(call)
    if is_command(call):
        try:
            needs = needs_of(about, context.folder, False, True)
        except ToolError:
            return True
    else:
        path = os.path.relpath(os.path.join(context.folder, about), context.folder)
        needs = (Need(call.name, call.kind, path, (about,)),)
    return not rules or any(denies(r, need, context.path_tools) for r in rules for need in needs)
