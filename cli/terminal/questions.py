"""Questions: shown whole, and answered in place. Nothing typed earlier counts."""

import os
import select
import sys
import termios
from collections.abc import Callable
from typing import TextIO

from cli.client.api import Client
from cli.errors import USAGE, Failure
from cli.terminal.output import numbered, paint, say
from events.values import Answer
from projections.views.display import action_of, brief, count
from projections.wire.api import QuestionView

LOOK_SECONDS = 0.2
MAX_LINE_BYTES = 4096
WORDS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "s", "si", "sí"), "yes"),
    **dict.fromkeys(("n", "no"), "no"),
    **dict.fromkeys(("a", "always", "siempre"), "always"),
}


def headline(question: QuestionView) -> str:
    """What is asked, without what the preview is about to say."""
    if question.kind != "permission" or not question.preview:
        return question.text
    if question.guards and not question.why:  # asked by a release that logged only the sentence
        return question.text
    verb = action_of(question.tool)
    what = "" if question.subject in brief(question.preview, 2000) else f" {question.subject}"
    if question.is_diff:
        what = f" {question.subject}"
    why = f" ({question.why})" if question.why else ""
    return f"{question.agent} wants to {verb}{what}{why}:"


def describe(
    question: QuestionView,
    file: TextIO,
    hint: bool = False,
    most: int | None = None,
    choosing: bool = False,
) -> str:
    """Who asks, what, and all that a yes would let happen, or only the `most` rows of a report.

    When `choosing`, a list of choices follows, which has the options and the rules.
    """
    who = f"{' › '.join(question.chain or [question.agent])} in {question.project}"
    lines = [f"{paint(f'? {question.id}', 'magenta', file)}  {paint(who, 'dim', file)}"]
    lines += [paint(line, "bold", file) for line in headline(question).split("\n")]
    rows = question.preview.rstrip("\n").split("\n") if question.preview.strip() else []
    if question.is_diff and rows[:1] == [f"--- a/{question.subject}"]:
        rows = rows[2:]  # the headline names the file
    preview = numbered(rows) if question.is_diff else [("", row, "") for row in rows]
    for number, row, style in preview[:most]:
        bar = f"{number} │ " if number else "│ "
        lines.append(paint(bar, "dim", file) + paint(row, style, file))
    if most and len(preview) > most:
        lines.append(f"… {count(len(preview) - most, 'more line')}: `orq questions`")
    if not choosing:
        lines += [paint(f"{number}. {text}") for number, text in enumerate(question.options, 1)]
    if line := question.line:
        balance = f"{line.spent} of {count(line.granted, 'message')} spent"
        lines.append(paint(f"With {line.peer.agent} in {line.peer.project}; {balance}."))
    if question.rules and not choosing:
        lines.append(paint(f"`always` allows: {', '.join(question.rules_in_words)}", "dim", file))
    if hint:
        choices = "yes|no|always" if question.rules else "yes|no"
        if question.kind == "question":
            choices = '"YOUR ANSWER"'
        lines.append(paint(f"orq answer {question.id} {choices}", "cyan", file))
    return "\n".join(lines).replace("\n", "\n  ") + "\n"


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def read_line(prompt: str, wanted: Callable[[], bool] = lambda: True) -> str | None:
    """What the user types from now on, or None once it is no longer `wanted`."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(paint(prompt, "bold", sys.stderr), end=" ", file=sys.stderr, flush=True)
    line = b""
    try:
        while not select.select([sys.stdin], [], [], LOOK_SECONDS)[0]:
            if not wanted():
                return None
        # Unbuffered, or a second line would wait here and answer the next question.
        line = os.read(sys.stdin.fileno(), MAX_LINE_BYTES)
    finally:
        if not line:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # half an answer must not reach the shell
            say()
    if not line:
        raise EOFError
    return line.decode(errors="replace").strip()


def ask(client: Client, question: QuestionView, position: Callable[[], int]) -> None:
    """Returns once the question is settled, here or elsewhere. `position` moves with each event."""
    seen = -1

    def still_open() -> bool:
        nonlocal seen
        if seen == (seen := position()):
            return True
        return any(q.id == question.id for q in client.questions(session=question.session))

    print("\n" + describe(question, sys.stderr), end="", file=sys.stderr)
    read = _read_words if question.kind == "question" else _read_verdict
    given = read(question, still_open)
    if not given:
        say("  Settled elsewhere.", "dim")
        return
    try:
        client.answer(question.id, *given)
    except Failure as failure:
        say(str(failure), "yellow")


def _read_words(question: QuestionView, wanted: Callable[[], bool]) -> tuple[str, str] | None:
    prompt = "  A number, or your own answer:" if question.options else "  Your answer:"
    while (typed := read_line(prompt, wanted)) is not None:
        if typed:
            return typed, ""
    return None


def _read_verdict(question: QuestionView, wanted: Callable[[], bool]) -> tuple[str, str] | None:
    choices = "[y]es, [a]lways, [n]o" if question.rules else "[y]es, [n]o"
    while (typed := read_line(f"  {choices} (a reason may follow):", wanted)) is not None:
        word, _, why = typed.partition(" ")
        given = WORDS.get(word := word.lower().rstrip(",.:"))
        # "a different file, please" starts with a choice's letter, and is no permission.
        unclear = why and given not in ("no", word)
        if given and not unclear and (given != "always" or question.rules):
            return given, why.strip()
        say("  Not understood. To add a reason: `no REASON` or `yes REASON`.", "yellow")
    return None


def choose_agent(typed: str, candidates: list[str]) -> str | None:
    """One of `candidates`, or None for a new agent named as `typed`."""
    choices: list[str | None] = [*candidates] if "@" in typed else [*candidates, None]
    say(f"Which agent is {typed}?", "bold")
    for number, name in enumerate(choices, 1):
        say(f"  {number}. {name or f'a new agent named {typed}'}")
    picked = read_line("Number (Enter sends nothing):") or ""
    if picked not in [str(number + 1) for number in range(len(choices))]:
        raise Failure("Nothing was sent.", USAGE)
    return choices[int(picked) - 1]
