"""One interpreter for typed and spoken orders, in Spanish and English. It is pure.

It never guesses who is meant: in doubt it gives complete orders to pick from, and a name that
matches nobody is never passed to somebody else unasked.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from canvas import orders_words as words
from canvas.orders_names import Match, match
from canvas.orders_words import Said
from projections.wire import AgentView

MAX_ORDER_CHARS = 20_000
MAX_NAME_WORDS = 3
MAX_FILLERS = 4

Reason = Literal[
    "empty",
    "too_long",
    "answer",  # a bare yes or no: questions are answered on their cards
    "no_task",
    "no_topic",
    "unknown_agent",
    "unknown_project",
    "other_project",  # the agent addressed works in another project
]


class Task(Struct, frozen=True, tag=True):
    agent: str  # empty for any free one
    text: str
    new: bool = False


class Recall(Struct, frozen=True, tag=True):
    agent: str


class Talk(Struct, frozen=True, tag=True):
    agent: str
    other: str  # NAME@PROJECT
    topic: str


class Which(Struct, frozen=True, tag=True):
    heard: str  # the words in doubt
    options: "list[Order]"  # never a Which or an Unclear; there may be just one, to confirm


class Unclear(Struct, frozen=True, tag=True):
    reason: Reason


Order = Task | Recall | Talk | Which | Unclear


def interpret(text: str, agents: list[AgentView], project: str, spoken: bool = False) -> Order:
    """Read an order given in the project at path `project`. `agents` are those of all projects."""
    if len(text) > MAX_ORDER_CHARS:
        return Unclear("too_long")
    said = Said.of(unicodedata.normalize("NFC", text).strip())
    if not re.search(r"\w", said.folded):
        return Unclear("empty")
    if _is_answer(said):
        return Unclear("answer")
    return _Reader([agent for agent in agents if not agent.subagent], project, spoken, said).read()


def _is_answer(said: Said) -> bool:
    return words.ANSWERS.issuperset(re.findall(r"\w+", said.folded))


def _ask(heard: str, orders: list[Order]) -> Order:
    """A choice among those orders that can be carried out, or the reason why none can."""
    options: list[Order] = []
    for order in orders:
        for option in order.options if isinstance(order, Which) else [order]:
            if not isinstance(option, Unclear) and option not in options:
                options.append(option)
    if options:
        return Which(heard, options)
    return orders[0] if orders else Unclear("unknown_agent")


class _Name(NamedTuple):
    heard: str
    match: Match
    rest: Said


class _Reader:
    """Each form of order is a method, which gives None for an order of another form."""

    def __init__(self, agents: list[AgentView], project: str, spoken: bool, whole: Said) -> None:
        self.agents, self.project, self.spoken, self.whole = agents, project, spoken, whole
        self.here = [agent.name for agent in agents if agent.path == project]
        self.everyone = [agent.name for agent in agents]
        self.for_anyone = Task("", whole.text)

    def read(self) -> Order:
        said = self.whole
        for _ in range(MAX_FILLERS):
            if not self.is_known(said):
                said = said.skip(words.FILLER).skip(words.PAUSE)
        for form in (self.new, self.line, self.recall, self.anyone, self.told, self.called):
            if order := form(said):
                return order
        return self.called_last(said) or self.unaddressed(said)

    def name(self, said: Said, names: list[str]) -> _Name | None:
        """The name that `said` begins with: the longest known one, or else its first word."""
        for start in (said, said.skip(words.THE_AGENT)):
            spans, rest = list[_Name](), start
            while len(spans) < MAX_NAME_WORDS and (word := words.WORD.match(rest.text)):
                heard = f"{spans[-1].heard} {word[1]}" if spans else word[1]
                rest = rest[word.end() :]
                spans.append(_Name(heard, match(heard, names, self.spoken), rest))
            if known := [span for span in spans if span.match.same]:
                longer = spans[spans.index(known[-1]) + 1 :]
                if longer and _is_full_name(longer[0]):  # "Ana María" is not Ana
                    return longer[0]._replace(match=Match(known[-1].match.names, sure=False))
                return known[-1]
        if not spans or start.after(words.NOT_A_NAME):
            return None
        if said.after(words.NOT_A_NAME) and not spans[0].rest.after(words.THAT):
            return None  # "the reviewer to…" names someone, and "the user for…" does not
        return spans[0]

    def is_known(self, said: Said) -> bool:
        name = self.name(said, self.everyone)
        return name is not None and name.match.same

    def resolve(self, name: _Name, order: Callable[[str], Order], *others: Order) -> Order:
        """The order for the agent named; in doubt, a choice of the likely ones and `others`."""
        if name.match.sure:
            return order(name.match.names[0])
        if not name.match.names and match(name.heard, self.everyone, self.spoken).same:
            return Unclear("other_project")
        return _ask(name.heard, [*map(order, name.match.names), *others])

    def new(self, said: Said) -> Order | None:
        """Create an agent called Nora to…"""
        rest = said.after(words.NEW)
        if not rest or not (name := self.name(rest.skip(words.PAUSE), self.here)):
            return None
        text = _content(name.rest).text
        if name.match.same:
            return _ask(name.heard, [self.command(agent, name.rest) for agent in name.match.names])
        if not (name.rest.after(words.PAUSE) or name.rest.after(words.THAT) or not text):
            return _ask(name.heard, [Task(name.heard, text, new=True), self.for_anyone])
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
        after = after.skip(words.BACK)
        if after.after(words.END):
            return self.resolve(name, Recall)
        if after.after(words.THAT) and (name.match.same or name.heard.istitle()):
            return self.address(name._replace(rest=after), self.for_anyone)
        return None

    def anyone(self, said: Said) -> Order | None:
        """Someone fix…; dile a alguien que…"""
        for start in (said, said.skip(words.TELL), said.skip(words.MAYBE_TELL)):
            if rest := start.after(words.ANYONE):
                return self.task("", _content(rest))
        return None

    def told(self, said: Said) -> Order | None:
        """Tell Ana to…; que Ana…"""
        for lead, others in ((words.TELL, []), (words.MAYBE_TELL, [self.for_anyone])):
            if (rest := said.after(lead)) and (name := self.name(rest, self.here)):
                return self.address(name, *others)
        return None

    def called(self, said: Said) -> Order | None:
        """Ana, fix…; @Ana fix…; Ana fix…"""
        if not (name := self.name(said, self.here)):
            return None
        if said.text.startswith("@") or name.rest.text.startswith("@"):
            return self.address(name)
        if name.rest.after(words.PAUSE) or (name.match.same and name.rest.after(words.END)):
            return self.address(name, *([] if name.match.same else [self.for_anyone]))
        is_verb = said.after(words.TASK_START)
        if name.rest.after(words.TASK_START) and not is_verb:
            return self.address(name, self.for_anyone)
        if name.match.same or (self.is_known(said) and not is_verb):
            return _ask(name.heard, [self.address(name), self.for_anyone])
        return None

    def called_last(self, said: Said) -> Order | None:
        """Check the logs, Ana."""
        last = words.LAST_WORD.search(said.text)
        if not last or said[last.start() :].after(words.END):
            return None
        task, found = said[: last.start()], match(last[1], self.here, self.spoken)
        if not (found.same or last[1].istitle()):
            return None
        if "," in task.text or task.text.rpartition(" ")[2] in self.everyone:  # perhaps a list
            found = found._replace(sure=False)
        name = _Name(last[1], found, task)
        return self.address(name, self.for_anyone)

    def unaddressed(self, said: Said) -> Order:
        """For any free agent, unless its first words may be a name that went unrecognised."""
        if said.after(words.TASK_START):
            return self.for_anyone
        opening = re.findall(r"[\w-]+", said.text)[: MAX_NAME_WORDS + 1]
        found = [match(word, self.here, self.spoken) for word in opening]
        found.sort(key=lambda each: not each.same)
        likely = [name for each in found if each.same or self.spoken for name in each.names]
        if not likely and not self.spoken:
            return self.for_anyone
        tasks: list[Order] = [Task(name, self.whole.text) for name in likely]
        return _ask(" ".join(opening), [*tasks, self.for_anyone])

    def address(self, name: _Name, *others: Order) -> Order:
        """The order given by what follows a name."""
        if not (rest := self.in_this_project(name.rest)):
            return Unclear("other_project")
        if (after := rest.after(words.AND)) and (second := self.name(after, self.everyone)):
            if about := second.rest.after(words.TALK_TOGETHER):
                other = Said.of(f"{second.heard} {about.text}")
                return self.resolve(name, lambda a: self.talk(a, other) or Unclear("no_topic"))
            if second.match.same:  # an order goes to one agent
                both = [n for n in name.match.names + second.match.names if n in self.here]
                heard = f"{name.heard}, {second.heard}"
                return _ask(heard, [self.command(agent, second.rest) for agent in both])
        first = self.command(name.heard, rest)
        if isinstance(first, Task) and not name.match.same:
            others = (Task(name.heard.replace(" ", "-"), first.text, new=True), *others)
        return self.resolve(name, lambda agent: self.command(agent, rest), *others)

    def in_this_project(self, rest: Said) -> Said | None:
        """What follows a name, past "of project X" if X is this project. None if it is another."""
        if not (after := rest.after(words.OF_PROJECT)):
            return rest
        project = self.name(after.skip(words.PROJECT), [agent.project for agent in self.agents])
        if not project:
            return rest
        if not project.match.same:
            meant = after.after(words.PROJECT) or project.rest.after(words.PROJECT)
            return None if meant or rest.text.startswith("@") else rest
        paths = {agent.path for agent in self.agents if agent.project in project.match.names}
        return project.rest.skip(words.PROJECT) if self.project in paths else None

    def command(self, agent: str, rest: Said) -> Order:
        said = _content(rest)
        if (after := said.after(words.COME_BACK)) and after.after(words.END):
            return Recall(agent)
        other = said.skip(words.FILLER).after(words.TALK_TO)
        return (other and self.talk(agent, other)) or self.task(agent, said)

    def task(self, agent: str, said: Said) -> Order:
        if said.after(words.END):
            return Unclear("no_task")
        return Unclear("answer") if self.spoken and _is_answer(said) else Task(agent, said.text)

    def talk(self, agent: str, said: Said) -> Order | None:
        """Luis of project tienda about…"""
        about = words.ABOUT.search(said.folded)
        who = said[: about.start()] if about else said
        if not (name := self.name(who, self.everyone)):
            return None
        if not about or said[about.end() :].after(words.END):
            return Unclear("no_topic")
        peers = [a for a in self.agents if (a.name, a.path) != (agent, self.project)]
        sure = True
        if not name.rest.after(words.END):
            where = name.rest.skip(words.OF_PROJECT).skip(words.PROJECT)
            project = self.name(where, [peer.project for peer in self.agents])
            if not project or not project.match.names:
                return Unclear("unknown_project")
            peers = [peer for peer in peers if peer.project in project.match.names]
            sure = project.match.sure
        found = match(name.heard, [peer.name for peer in peers], self.spoken)
        talks: list[Order] = [
            Talk(agent, f"{peer.name}@{peer.project}", said.text[about.end() :])
            for peer in peers
            if peer.name in found.names
        ]
        return talks[0] if sure and found.sure and len(talks) == 1 else _ask(name.heard, talks)


def _content(rest: Said) -> Said:
    """What is asked of an agent, without the words that join it to the name."""
    said = rest.after(words.PAUSE) or rest
    if said is rest or said.folded.startswith(("que ", "to ")):
        said = said.skip(words.THAT)
    return Said(said.text.strip(), said.folded.strip())


def _is_full_name(name: _Name) -> bool:
    return name.heard.istitle() and bool(
        name.rest.after(words.THAT) or name.rest.after(words.PAUSE)
    )
