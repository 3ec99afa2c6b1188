"""What the model is told of a command: its output, and notes on all that it cannot see there."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress

from events.values import Facts
from tools.jobs import background, openings
from tools.jobs.audience import audience
from tools.jobs.job import Job, Result, tmp_of
from tools.jobs.launcher.wrapper import MAX_HEAD_BYTES
from tools.shell import hints, report, sandboxed
from tools.shell.start import ALONE, BRIDGED, Command, is_confined
from tools.tool import Outcome

MAX_NAMED = 5
MAX_KEPT_OUTPUTS = 20  # in an agent's temporary folder
KEPT_NOTE_BYTES = 200
GOES_ON = (";", "\n", "||")
LIVE_LINES, LIVE_BYTES, LIVE_LINE_CHARS = 8, 16_384, 300


def outcome(command: Command, job: Job, result: Result, since: int = 0) -> Outcome:
    """Blocking. `result` has the output from byte `since` on."""
    context, text = command.context, report.text_of(result)
    review = sandboxed.after(context, command.line, job.folder, text)
    refused = openings.take_refusals(context)
    notes = [
        *review.notes,
        *_hints(command, job, result, text, refused),
        *_ending(command, job, result),
    ]
    room = context.max_output_bytes - sum(len(note.encode(errors="replace")) + 3 for note in notes)
    printed = "" if review.withheld else report.output(result, review.secrets, room)
    if result.size > room and context.agent and not review.withheld:
        printed = report.output(result, review.secrets, room - KEPT_NOTE_BYTES)
        notes[:0] = _keep_whole(command, job, since, review.secrets)
    printed = printed.rstrip()
    code = result.exit if result.ending == "exited" else None
    facts = Facts(
        last_line=printed.rpartition("\n")[2].strip(" \t\r="),
        piped_exit=result.piped_exit,
        running=result.ending == "running",
        warnings=tuple(review.warnings),
        refused_hosts=tuple(refused)[:MAX_NAMED],
    )
    failed = review.failed or (code != 0 and result.ending != "running")
    footer = "\n".join(f"[{note}]" for note in notes)
    return Outcome(f"{printed}\n{footer}" if printed else footer, failed, exit=code, facts=facts)


def live(command: Command, job: Job) -> Callable[[], Awaitable[None]]:
    """Each call passes the command's last lines to whoever is watching, if there are new ones."""
    listener, shown = audience.get(), 0

    def last_lines() -> str | None:
        nonlocal shown
        result = job.result(most=LIVE_BYTES)
        if not result or result.size == shown or sandboxed.exposed(job.folder):
            return None
        shown = result.size
        text = report.output(result, sandboxed.secrets(command.context), 4 * LIVE_BYTES)
        lines = text.rstrip().split("\n")[-LIVE_LINES:]
        # A progress bar draws each state over the last.
        return "\n".join(line.rstrip().rpartition("\r")[2][:LIVE_LINE_CHARS] for line in lines)

    async def pass_on() -> None:
        if listener and listener.is_watched() and (text := await asyncio.to_thread(last_lines)):
            listener.lines(text)

    return pass_on


def _hints(
    command: Command, job: Job, result: Result, text: str, refused: dict[str, str]
) -> list[str]:
    context, notes = command.context, []
    # In `make; echo done`, the exit status is not that of the command that failed.
    goes_on = not command.plan.read_only and any(mark in command.line.strip() for mark in GOES_ON)
    failed = goes_on or result.piped_exit or result.exit != 0 or result.ending == "timeout"
    if refused:
        named = ", ".join(f"{host} ({why})" for host, why in list(refused.items())[:MAX_NAMED])
        notes.append(f"sandbox: refused {named}. The user can add it to `hosts`; `red` asks.")
    if command.confined and failed:
        network = command.network or bool(refused)
        notes += hints.of_failure(
            context, command.line, text, network=network, writes=command.writes
        )
    if context.remote and context.ports and result.exit != 0:
        notes.append("sandbox: the `ports` setting does not apply on a remote worker.")
    if (job.folder / ALONE).exists():
        notes.append(
            "sandbox: this machine gives each command a network of its own, so no other reaches "
            "its localhost, and `hosts` and `ports` do nothing. `red` puts it on the user's."
        )
    if result.exit != 0 and (job.folder / BRIDGED).exists():
        notes.append(
            "sandbox: beside your server, the check reaches other machines only by HTTPS_PROXY. "
            "If it needs more, stop the server and let the check start one."
        )
    if result.exit == 127 and "job: command not found" in text:
        notes.append("`job read N`, `job wait N` and `job stop N` each need a call of their own.")
    if result.piped_exit and not result.exit:
        notes.append(f"a command before a pipe had exit status {result.piped_exit}")
    if result.left:
        names = ", ".join(list(dict.fromkeys(result.left))[:MAX_NAMED])
        advice = "Leave out the `&`." if command.background else "To keep one, use `fondo`."
        notes.append(f"ended what it left running: {names}. {advice}")
    return notes


def _ending(command: Command, job: Job, result: Result) -> list[str]:
    if not (command.background and (one := background.load(job))):
        return report.ending(result, command.seconds)
    ports = ", ".join(map(str, one.ports()))
    state = one.describe(result) + (f", on port {ports}" if ports else "")
    return [*report.set_aside(result), state]


def _keep_whole(command: Command, job: Job, since: int, secrets: tuple[str, ...]) -> list[str]:
    """A note that says where, or none if there is no room."""
    context = command.context
    with suppress(OSError):
        folder = tmp_of(context.home, context.agent)
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if entry.name.startswith("orq-output-")]
        kept.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime)
        for old in kept[:-MAX_KEPT_OUTPUTS]:
            os.unlink(old)
        if whole := job.result(since, MAX_HEAD_BYTES):
            descriptor, path = tempfile.mkstemp(".txt", "orq-output-", folder)
            with open(descriptor, "w", encoding="utf-8", newline="") as file:
                report.write_whole(whole, secrets, file)
            if is_confined(context):
                path = f"/tmp/{os.path.basename(path)}"
            if whole.size > len(whole.head) + len(whole.tail):
                return [f"the output's first {len(whole.head):,} bytes and its end are in {path}"]
            return [f"the whole output is in {path}"]
    return []
