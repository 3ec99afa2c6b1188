"""One interpreter for typed and spoken orders, in Spanish and English. It is pure.

It never guesses who is meant: in doubt it gives complete orders to pick from, and a name that
matches nobody is never passed to somebody else unasked.
"""

import re
import unicodedata
from functools import partial

from canvas.orders import words
from canvas.orders.kinds import Act, Order, Reason, Talk, Task, Unclear, Which, ask
from canvas.orders.names import match, named_in
from canvas.orders.team import MAX_NAME_WORDS, Name, Team, content, is_answer
from canvas.orders.words import Said
from projections.wire.api import AgentView

__all__ = ["Act", "Order", "Reason", "Talk", "Task", "Unclear", "Which", "interpret"]

MAX_ORDER_CHARS = 20_000
MAX_FILLERS = 4


def interpret(text: str, agents: list[AgentView], project: str, spoken: bool = False) -> Order:
    """Read an order given in the project at path `project`. `agents` are those of all projects."""
    if len(text) > MAX_ORDER_CHARS:
        return Unclear("too_long")
    said = Said.of(unicodedata.normalize("NFC", text).strip())
    if not re.search(r"\w", said.folded):
        return Unclear("empty")
    if is_answer(said):
        return Unclear("answer")
    return _Reader(agents, project, spoken, said).read()


class _Reader(Team):
    """Each form of order is a method, which gives None for an order of another form."""

    def __init__(self, agents: list[AgentView], project: str, spoken: bool, whole: Said) -> None:
        super().__init__(agents, project, spoken)
        self.whole = whole
        self.for_anyone = Task("", whole.text)

    def read(self) -> Order:
        said = self.whole
        for _ in range(MAX_FILLERS):
            if not self.is_known(said):
                said = said.skip(words.FILLER).skip(words.PAUSE)
        if self.whole.text.startswith("¿") and "¿" not in said.text and said.text.endswith("?"):
            said = said[:-1]  # it closes the "¿puedes" that was skipped
        forms = (self.new, self.line, self.recall, self.halt, self.anyone, self.told, self.called)
        for form in forms:
            if order := form(said):
                return order
        return self.called_last(said) or self.unaddressed(said)

    def new(self, said: Said) -> Order | None:
        """Create an agent called Nora to…"""
        rest = said.after(words.NEW)
        if not rest or not (name := self.name(rest.skip(words.PAUSE), self.here)):
            return None
        text = content(name.rest).text
        if name.match.same:
            return ask(name.heard, [self.command(agent, name.rest) for agent in name.match.names])
        if not (name.rest.after(words.PAUSE) or name.rest.after(words.THAT) or not text):
            return ask(name.heard, [Task(name.heard, text, new=True), self.for_anyone])
        return Task(name.heard, text, new=True) if re.search(r"\w", text) else Unclear("no_task")

    def line(self, said: Said) -> Order | None:
        """Open a line between Ana and Luis about…"""
        rest = said.after(words.LINE)
        if not rest or not (name := self.name(rest, self.here)):
            return None
        if not (self.is_known(rest) or words.ABOUT.search(rest.folded)):
            return None
        if not (after := self.in_this_project(name.rest)):
            return Unclear("other_project")
        if not (other := after.after(words.WITH)):
            return None
        return self.resolve(name, lambda agent: self.talk(agent, other) or Unclear("unknown_agent"))

    def recall(self, said: Said) -> Order | None:
        """Bring back Marta; bring Marta back and tell her to…"""
        rest = said.after(words.RECALL)
        if not rest or not (name := self.name(rest, self.here)):
            return None
        if not (after := self.in_this_project(name.rest)):
            return Unclear("other_project")
        if not (name.match.names or name.heard.istitle() or said.after(words.BRING)):
            return None  # "get started"
        after = after.skip(words.BACK)
        if after.after(words.END):
            return self.resolve(name, partial(Act, "recall"))
        if after.after(words.THAT) and (name.match.same or name.heard.istitle()):
            return self.address(name._replace(rest=after), self.for_anyone)
        return None

    def halt(self, said: Said) -> Order | None:
        """Stop Ana; despide a Bruno"""
        for verb, wording in words.HALT.items():
            name = (rest := said.after(wording)) and self.name(rest, self.here)
            if name and name.match.names and name.rest.after(words.END):
                return self.resolve(name, partial(Act, verb), self.for_anyone)
        return None

    def anyone(self, said: Said) -> Order | None:
        """Someone fix…; dile a alguien que…"""
        for start in (said, said.skip(words.TELL), said.skip(words.MAYBE_TELL)):
            if rest := start.after(words.ANYONE):
                return self.task("", content(rest))
        return None

    def told(self, said: Said) -> Order | None:
        """Tell Ana to…; que Ana…"""
        if (rest := said.after(words.TELL)) and rest.after(words.UNNAMED):
            return ask("", self.whole_for(named_in(rest.text, self.here)))
        for lead, others in ((words.TELL, []), (words.MAYBE_TELL, [self.for_anyone])):
            if (rest := said.after(lead)) and (
                name := self.name(rest.skip(words.COMMA), self.here)
            ):
                if name.rest.after(words.THAT):  # transcripts scatter commas
                    name = name._replace(rest=name.rest.skip(words.COMMA))
                return self.address(name, *others)
        return None

    def called(self, said: Said) -> Order | None:
        """Ana, fix…; @Ana fix…; Ana fix…"""
        if not (name := self.name(said, self.here)):
            return None
        if said.text.startswith("@") or name.rest.text.startswith("@"):
            return self.address(name)
        if name.rest.after(words.PAUSE) or (name.match.same and name.rest.after(words.END)):
            return self.address(name, *([] if name.match.same else [self.unaddressed(said)]))
        is_verb = said.after(words.TASK_START)
        if (duty := name.rest.after(words.SHOULD)) and (name.match.names or name.heard.istitle()):
            return self.address(name._replace(rest=duty), self.for_anyone)
        if name.rest.after(words.TASK_START) and not is_verb:
            return self.address(name, self.for_anyone)
        if name.match.same or (self.is_known(said) and not is_verb):
            return ask(name.heard, [self.address(name), self.for_anyone])
        return None

    def called_last(self, said: Said) -> Order | None:
        """Check the logs, Ana; check the logs @Ana"""
        last = words.LAST_WORD.search(said.text)
        if not last or said[last.start() :].after(words.END):
            return None
        task, found = said[: last.start()], match(last[1], self.here, self.spoken)
        if not (found.same or last[1].istitle() or "@" in last[0]):
            return None
        if "," in task.text or task.text.rpartition(" ")[2] in self.everyone:  # perhaps a list
            found = found._replace(sure=False)
        if self.spoken and not task.after(words.TASK_START):  # perhaps a misheard "llama a Diego"
            found = found._replace(sure=False)
        name = Name(last[1], found, task)
        return self.address(name, self.for_anyone)

    def unaddressed(self, said: Said) -> Order:
        """For any free agent, unless it names one, or its first words may be a misheard name."""
        handed = words.HAND_TO.search(said.folded)
        if handed and (name := self.name(said[handed.end() :], self.here)):
            return ask(name.heard, [*self.whole_for(name.match.names), self.for_anyone])
        if (named := named_in(said.text, self.here)) or said.after(words.HAND):
            return ask(", ".join(named), [*self.whole_for(named), self.for_anyone])
        if said.after(words.TASK_START):
            return self.for_anyone
        opening = said.text.split()[: MAX_NAME_WORDS + 1]
        called = any(word.istitle() and word.endswith((",", ":")) for word in opening)
        if not (called or self.spoken):
            return self.for_anyone
        found = [match(word, self.here, self.spoken) for word in opening if len(word) > 2]
        likely = [name for each in found for name in each.names]
        return ask(" ".join(opening), [*self.whole_for(likely), self.for_anyone])

    def whole_for(self, agents: list[str]) -> list[Order]:
        return [Task(agent, self.whole.text) for agent in agents]
