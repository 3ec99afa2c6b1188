"""Questions: shown whole, and answered in place. Nothing typed earlier counts."""

import os
import select
import sys
import termios
from collections.abc import Callable
from typing import TextIO

from cli.client.api import Client
from cli.errors import USAGE, Failure
from cli.terminal.output import paint, paint_diff, say
from events.values import Answer
from projections.views.display import count
from projections.wire.api import QuestionView

LOOK_SECONDS = 0.2
MAX_LINE_BYTES = 4096
WORDS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "s", "si", "sí"), "yes"),
    **dict.fromkeys(("n", "no"), "no"),
    **dict.fromkeys(("a", "always", "siempre"), "always"),
}


def describe(question: QuestionView, file: TextIO, hint: bool = False) -> str:
    """Who asks, what, and all that a yes would let happen."""
    who = f"{' › '.join(question.chain or [question.agent])} in {question.project}"
    lines = [f"{paint(f'? {question.id}', 'magenta', file)}  {paint(who, 'dim', file)}"]
    lines.append(paint(question.text, "bold", file))
    if preview := question.preview.rstrip("\n"):
        body = paint_diff(preview, file) if question.is_diff else paint(preview)
        lines += [paint("│ ", "dim", file) + line for line in body.split("\n")]
    if line := question.line:
        balance = f"{line.spent} of {count(line.granted, 'message')} spent"
        lines.append(paint(f"With {line.peer.agent} in {line.peer.project}; {balance}."))
    if question.rules:
        lines.append(paint(f"`always` saves: {', '.join(question.rules)}", "dim", file))
    if hint:
        choices = "yes|no|always" if question.rules else "yes|no"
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
    choices = "[y]es, [a]lways, [n]o" if question.rules else "[y]es, [n]o"
    while (typed := read_line(f"  {choices} (a reason may follow):", still_open)) is not None:
        word, _, why = typed.partition(" ")
        given = WORDS.get(word := word.lower().rstrip(",.:"))
        # "a different file, please" starts with a choice's letter, and is no permission.
        unclear = why and given not in ("no", word)
        if not given or unclear or (given == "always" and not question.rules):
            say("  Not understood. To add a reason: `no REASON` or `yes REASON`.", "yellow")
            continue
        try:
            client.answer(question.id, given, why.strip())
        except Failure as failure:
            say(str(failure), "yellow")
        return
    say("  Settled elsewhere.", "dim")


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
