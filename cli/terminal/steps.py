"""A tool call as a line of work: `read a.py (54 lines)`, `edit a.py +1 -1`, `$ make → ok`."""

import re

from cli.terminal.output import numbered
from cli.terminal.width import Span, clip, width, wrap
from events.words import some
from projections.views.call import CallView
from projections.views.display import brief, count, visible

MAX_DIFF_ROWS = 14
MAX_FAILURE_ROWS = 5
BELOW = ("    ", "")
_ERROR_LABEL = re.compile(r"^Error(?: \(\w+\))?: ")  # for the model; here the colour says it


def doing(call: CallView) -> str:
    subject = brief(call.subject, 500)
    if call.by_user or call.by == "hook":
        return f"{call.verb}: {subject}"
    return f"$ {subject}" if call.verb == "run" else f"{call.verb} {subject}".strip()


def step(call: CallView, room: int) -> list[Span]:
    """When room is short the subject gives way, since the outcome is the news."""
    facts, outcome = call.facts, visible(call.outcome)
    failed = call.state == "failed" or call.command_failed
    if _has_cause_below(call):
        outcome = "failed"
    elif _has_last_line_below(call, room):
        outcome = call.status
    style, after = "", (f" → {outcome}" if outcome else "", "red" if failed else "dim")
    if not failed and call.exit is None:
        if facts.added is not None:
            after = (f" {outcome}", "green")
        elif facts.lines is not None or facts.matches is not None:
            style, after = "dim", (f" ({outcome})", "dim")
    subject = clip(visible(doing(call)), max(room // 2, room - width(after[0])))
    return [(subject, style), after]


def _has_cause_below(call: CallView) -> bool:
    return call.state == "failed" and call.exit is None and not call.facts.last_line


def _has_last_line_below(call: CallView, room: int) -> bool:
    """A failure's last line is never cut to fit its step."""
    left = room - min(room // 2, width(doing(call)))
    return call.command_failed and width(f" → {call.outcome}") > left


def evidence(call: CallView, room: int) -> list[list[Span]]:
    """What to see under a step: an edit's diff, how a command failed, or why a call did."""
    if call.exit is not None:
        return _after_command(call, room)
    if _has_cause_below(call):
        cause = visible(_ERROR_LABEL.sub("", brief(call.output.lstrip().partition("\n")[0], 400)))
        return [[BELOW, (row, "dim")] for row in wrap(cause, room - len(BELOW[0]))]
    lines = call.diff.rstrip("\n").split("\n") if call.diff else []
    if lines and lines[0].startswith("--- "):
        lines = lines[2:]  # the step names the file
    diff = numbered(lines)
    rows = [
        [BELOW, (f"{number} ", "dim"), (line, style or "dim")]
        for number, line, style in diff[:MAX_DIFF_ROWS]
    ]
    if len(diff) > MAX_DIFF_ROWS:
        rows.append([BELOW, (f"… {count(len(diff) - MAX_DIFF_ROWS, 'more line')}", "dim")])
    return rows


def _after_command(command: CallView, room: int) -> list[list[Span]]:
    facts, spans = command.facts, list[Span]()
    if command.command_failed and facts.last_line:
        # The step has that line, and these lead up to it.
        rows = command.tail(2 * MAX_FAILURE_ROWS)[0]
        end = max((n for n, row in enumerate(rows) if facts.last_line in row), default=len(rows))
        if _has_last_line_below(command, room):
            end += 1
        spans += [(row, "dim") for row in rows[:end][-MAX_FAILURE_ROWS:]]
    if facts.piped_exit and command.exit:  # else the step says so
        spans.append((f"a command before the pipe exited {facts.piped_exit}", "yellow"))
    if facts.refused_hosts:
        spans.append((f"the sandbox refused {', '.join(facts.refused_hosts)}", "yellow"))
    deleted = command.deleted
    if changed := [path for path in command.paths if path not in deleted]:
        spans.append((f"changed {some(changed, MAX_DIFF_ROWS)}", "green"))
    if gone := [path for path in command.paths if path in deleted]:
        spans.append((f"deleted {some(gone, MAX_DIFF_ROWS)}", "yellow"))
    return [[BELOW, span] for span in spans]
