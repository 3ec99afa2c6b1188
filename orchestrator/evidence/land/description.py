"""The words of a landed branch: its commit messages, and a description for a pull request."""

import re
import textwrap

from events.words import exit_words
from orchestrator.evidence.steps import commands_of, run_of
from orchestrator.history.past import Past
from projections.state.session import Request
from projections.state.tries import with_verdict
from projections.views.display import brief, cost, count
from projections.wire.evidence import Landed, Run
from projections.wire.history import FileView

MAX_SUBJECT_CHARS = 72
MAX_QUOTED_CHARS = 4000
MAX_LISTED = 100
MAX_COMMANDS = 30


def subject(request: Request) -> str:
    first = request.text.replace("\0", "").strip().partition("\n")[0]
    short = textwrap.shorten(first, MAX_SUBJECT_CHARS, placeholder="…")
    return short if short.strip("…") else brief(first, MAX_SUBJECT_CHARS) or "Apply a request"


def message(request: Request) -> str:
    """The user's words, then the agent's."""
    title, task = subject(request), _cut(request.text)
    parts = [title, task.removeprefix(title).strip(), _answer(request)]
    return "\n\n".join(filter(None, parts)).replace("\0", "") + "\n"


def describe(past: Past, requests: list[Request], landed: Landed) -> str:
    """`requests` are all that were asked for, with those that changed nothing."""
    ids = {commit.request for commit in landed.commits}
    changing = [request for request in requests if request.id in ids]
    runs = [run_of(*pair) for one in requests for pair in commands_of(past, _author(one))]
    commands = [f"- {_ran(run)}" for run in runs[-MAX_COMMANDS:]]
    if len(runs) > MAX_COMMANDS:
        commands.insert(0, f"The last {MAX_COMMANDS} of {len(runs)}:\n")
    files = [f"- {_file(file)}" for file in landed.files[:MAX_LISTED]]
    if len(landed.files) > MAX_LISTED:
        files.append(f"- and {len(landed.files) - MAX_LISTED} more")
    answers = [_quoted(answer) for request in changing if (answer := _answer(request))]
    spent = landed.usage
    read = spent.input_tokens + spent.cache_read_tokens + spent.cache_write_tokens
    sections = {
        "Task": "\n\n".join(_quoted(_cut(request.text)) for request in changing),
        "What changed": "\n\n".join([*answers, "\n".join(files)]),
        "Commands": "\n".join(commands) or "None ran.",
        "Verdict": _verdict(landed, changing),
        "Cost": f"{cost(spent)}: {read:,} tokens in and {spent.output_tokens:,} out, "
        f"in {count(len(requests), 'request')}.",
    }
    title = re.sub(r"[\\<\[]", r"\\\g<0>", subject(changing[0]))
    return "\n\n".join([f"# {title}", *(f"## {name}\n\n{text}" for name, text in sections.items())])


def _verdict(landed: Landed, requests: list[Request]) -> str:
    check = landed.check
    if not check:
        lines = ["No check ran on this branch."]
    elif check.passed:
        lines = [f"{_code(check.command)} passes on exactly this branch's files."]
    else:
        ending = exit_words(check.exit)
        lines = [f"{_code(check.command)} **fails** on this branch's files ({ending}):"]
        lines.append(textwrap.indent(check.output, "    "))
    for request in requests:
        if request.result and request.result.status != "done":
            lines.append(f"Request {request.id} did not finish: {request.result.status}.")
    return "\n\n".join(filter(None, lines))


def _author(request: Request) -> Request:
    """After `--tries`, the winner: what the others ran says nothing of this branch."""
    winner = with_verdict(request.tries, "integrated") if request.tries else None
    return winner.task if winner else request


def _answer(request: Request) -> str:
    request = _author(request)
    is_done = request.result and request.result.status == "done"
    return _cut(request.result.text) if request.result and is_done else ""


def _cut(text: str) -> str:
    text = text.strip()
    return text if len(text) <= MAX_QUOTED_CHARS else f"{text[:MAX_QUOTED_CHARS]}…"


def _quoted(text: str) -> str:
    """So that no heading in it passes for one of the description's."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _code(text: str) -> str:
    text = brief(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _file(file: FileView) -> str:
    counts = "" if file.added is None else f" (+{file.added} -{file.removed})"
    return f"{file.kind} {_code(file.path)}{counts}"


def _ran(run: Run) -> str:
    last = f": {_code(run.output)}" if run.output.strip() else ""
    return f"{'check: ' if run.is_check else ''}{_code(run.command)}, {exit_words(run.exit)}{last}"
