"""Something to choose above the input line.

No key that types text ever selects a choice, and none is selected at first. So words meant as a
message, and the Enter after them, cannot answer a question that appeared while they were typed.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cli.terminal.width import Span
from projections.wire.api import QuestionView

SETTLE_SECONDS = 0.3  # an arrow pressed sooner was meant for what stood here before


@dataclass
class Choice:
    label: str
    take: Callable[[str], None]  # given the input line, if it `takes_text`
    takes_text: bool = False


@dataclass
class Choices:
    title: str
    choices: list[Choice]
    question: str = ""  # its id, if the daemon is asking
    reminder: str = ""  # the title, once other rows have come between it and the question
    selected: int | None = None
    shown_at: float = field(default_factory=time.monotonic)

    @property
    def chosen(self) -> Choice | None:
        return None if self.selected is None else self.choices[self.selected]

    def move(self, step: int) -> None:
        if time.monotonic() - self.shown_at < SETTLE_SECONDS:
            return
        at = (-1 if self.selected is None else self.selected) + step
        self.selected = None if at < 0 else min(at, len(self.choices) - 1)

    def typed(self) -> None:
        if self.chosen and not self.chosen.takes_text:
            self.selected = None

    def rows(self) -> list[list[Span]]:
        rows = [[(self.title, "magenta")]]
        for index, choice in enumerate(self.choices):
            selected = index == self.selected
            rows.append([(f"❯ {choice.label}", "cyan") if selected else (f"  {choice.label}", "")])
        if not self.chosen:
            hint = "↓ selects, then Enter. What you type is a message."
        elif self.chosen.takes_text:
            hint = "Type it below, then Enter."
        else:
            hint = "Enter confirms."
        return [*rows, [(f"  {hint}", "dim")]]


def for_question(question: QuestionView, more: int, answer: Callable[[str, str], None]) -> Choices:
    """`answer` takes the answer and its reason. `more` questions wait behind this one."""

    def plain(label: str, given: str) -> Choice:
        return Choice(label, lambda _: answer(given, ""))

    if question.kind == "question":
        title, reminder = "Your answer?", f"{question.agent} asks: {question.text}"
        choices = [plain(option, option) for option in question.options]
        choices.append(Choice("Answer in your own words", lambda text: answer(text, ""), True))
    else:
        title, reminder = "Allow it?", question.text
        choices = [plain("Yes", "yes")]
        if question.rules:
            choices.append(plain(f"Always: {', '.join(question.rules_in_words)}", "always"))
        choices += [
            plain("No", "no"),
            Choice("No, and say why", lambda why: answer("no", why), True),
        ]
    behind = f"(1 of {more + 1}) " if more else ""
    return Choices(f"? {behind}{title}", choices, question.id, f"? {behind}{reminder}")
