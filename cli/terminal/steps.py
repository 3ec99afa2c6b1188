"""A tool call as a line of work: `read a.py (54 lines)`, `edit a.py +1 -1`, `$ make → ok`."""

from cli.terminal.output import diff_style
from cli.terminal.width import Span, clip, width
from projections.views.call import CallView
from projections.views.display import brief, count, visible

MAX_DIFF_ROWS = 14
MAX_FAILURE_ROWS = 5
MAX_UNCUT_CHARS = 30  # a longer outcome may not fit its step
BELOW = ("    ", "")


def doing(call: CallView) -> str:
    subject = brief(call.subject, 500)
    if call.by_user:
        return f"{call.verb}: {subject}"
    return f"$ {subject}" if call.verb == "run" else f"{call.verb} {subject}".strip()


def step(call: CallView, room: int) -> list[Span]:
    """When room is short the subject gives way, since the outcome is the news."""
    facts, outcome = call.facts, visible(call.outcome)
    failed = call.state == "failed" or bool(call.exit)
    style, after = "", (f" → {outcome}" if outcome else "", "red" if failed else "dim")
    if not failed and call.exit is None:
        if facts.added is not None:
            after = (f" {outcome}", "green")
        elif facts.lines is not None or facts.matches is not None:
            style, after = "dim", (f" ({outcome})", "dim")
    subject = clip(visible(doing(call)), max(room // 2, room - width(after[0])))
    return [(subject, style), after]


def evidence(call: CallView) -> list[list[Span]]:
    """What to see under a step: an edit's diff, or how a command failed."""
    if call.exit is not None:
        return _after_command(call)
    lines = call.diff.rstrip("\n").split("\n") if call.diff else []
    if lines and lines[0].startswith("--- "):
        lines = lines[3:]  # the step names the file
    while lines and not lines[0].strip():
        del lines[0]
    rows = [[BELOW, (line, diff_style(line[:1]) or "dim")] for line in lines[:MAX_DIFF_ROWS]]
    if len(lines) > MAX_DIFF_ROWS:
        rows.append([BELOW, (f"… {count(len(lines) - MAX_DIFF_ROWS, 'more line')}", "dim")])
    return rows


def _after_command(command: CallView) -> list[list[Span]]:
    facts, spans = command.facts, list[Span]()
    if command.exit and facts.last_line:  # the step has that line, and these lead up to it
        rows = command.tail(2 * MAX_FAILURE_ROWS)[0]
        end = max((n for n, row in enumerate(rows) if facts.last_line in row), default=len(rows))
        if len(facts.last_line) > MAX_UNCUT_CHARS:
            end += 1
        spans += [(row, "dim") for row in rows[:end][-MAX_FAILURE_ROWS:]]
    if facts.piped_exit:
        spans.append((f"a command before the pipe exited {facts.piped_exit}", "yellow"))
    if facts.refused_hosts:
        spans.append((f"the sandbox refused {', '.join(facts.refused_hosts)}", "yellow"))
    if command.paths:
        spans.append((f"changed {', '.join(command.paths[:MAX_DIFF_ROWS])}", "green"))
    return [[BELOW, span] for span in spans]
