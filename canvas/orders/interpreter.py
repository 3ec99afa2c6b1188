"""One interpreter for typed and spoken orders, in Spanish and English. It is pure.

It never guesses who is meant: in doubt it gives complete orders to pick from, and a name that
matches nobody is never passed to somebody else unasked.
"""

import re
import unicodedata

from canvas.orders import words
from canvas.orders.controls import control, is_part_of_a_task
from canvas.orders.kinds import Act, Order, Reading, Reason, Talk, Task, Unclear, Which, ask
from canvas.orders.names import match, misspelt_in, named_in
from canvas.orders.team import MAX_NAME_WORDS, Name, Team, content, content_words, is_answer
from canvas.orders.words import Said
from projections.wire.api import AgentView

__all__ = ["Act", "Order", "Reason", "Talk", "Task", "Unclear", "Which", "interpret"]

MAX_ORDER_CHARS = 20_000
MAX_FILLERS = 4
MIN_TASK_CONTENT_WORDS = 3
MIN_TASK_WORDS = 5  # fewer, with no verb that is known, may be any exclamation


def interpret(text: str, agents: list[AgentView], project: str, spoken: bool = False) -> Order:
    """Read an order given in the project at path `project`. `agents` are those of all projects."""
    if len(text) > MAX_ORDER_CHARS:
        return Unclear("too_long")
    said = Said.of(unicodedata.normalize("NFC", text).strip())
    if not re.search(r"\w", said.folded):
        return Unclear("empty")
    reader = _Reader(agents, project, spoken, said)
    if re.match(r"/\w", said.text) and not spoken:  # a custom command, a skill or a path
        meant = control(said[1:], reader)
        if meant and meant.sure and meant.acts[0].verb == "cancel":
            return ask("", [meant.acts[0], reader.for_anyone])
        return reader.for_anyone
    about_orq = control(said, reader)
    if about_orq and about_orq.sure:
        return about_orq.acts[0]
    if is_answer(said):
        return Unclear("answer")
    order = reader.read()
    if not about_orq:
        return order
    if isinstance(order, Task) and _is_only_a_task(order, reader):
        return order
    return ask("", [*about_orq.acts, order])


def _is_only_a_task(task: Task, team: Team) -> bool:
    """Though it has a verb such as "stop"."""
    said = Said.of(task.text)
    if is_part_of_a_task(said, team):
        return True
    if not task.agent:
        return False
    if task.agent not in team.busy and not named_in(task.text, team.here):
        # It has no work to stop, so "stop the dev server" is work for it.
        thing = said.after(words.VERB_AND_ARTICLE)
        if thing and content_words(thing) and not words.OWN_WORK.search(thing.folded):
            return True
    return not _opens_with_control(task.text, team)  # "Ana, have the job stop on errors"


def _is_imperative(said: Said) -> bool:
    """After a name, "rebase on main" is, and "broke the build" is not."""
    first, *others = said.folded.split() or [""]
    is_word = first.isalpha() and first not in words.EMPTY and not said.after(words.NOT_A_NAME)
    if not is_word or said.text.lstrip()[0].isupper() or words.TELLS_OF.match(said.text):
        return False
    return len(others) > 1


def _opens_with_control(task: str, team: Team) -> bool:
    """Whether its first or its last clause does, past words such as "please"."""
    if words.EMPTY.issuperset(task.lower().split()):
        return True  # "send Ana home"
    first, *others = re.split(r"[,;.!]\s", task)
    for clause in [first, *others[-1:]]:
        said = Said.of(clause).skip(words.FILLER)
        if any(wording.match(said.folded) for wording in words.CONTROLS.values()):
            return True
    return len(first.split()) < MIN_TASK_WORDS and control(Said.of(first), team) is not None


def readings(text: str, agents: list[AgentView], project: str, spoken: bool = False) -> Reading:
    """The order, and all else that the user may pick in its place."""
    order = interpret(text, agents, project, spoken)
    if isinstance(order, Unclear) and order.reason in ("empty", "too_long", "answer"):
        return Reading(order, [])
    team = Team(agents, project, spoken)
    named = named_in(text, team.here)
    words_alone = order.text if isinstance(order, Task) else text.strip()
    others: list[Task | Act] = [
        *(Task(name, words_alone) for name in dict.fromkeys([*named, *team.present])),
        Task("", words_alone),
        Task("", words_alone, new=True),
        *(Act("cancel", (name,)) for name in named if name in team.present),
        Act("cancel"),
        Act("progress"),
        *(Act("progress", (name,)) for name in named),
        *(Act("dismiss" if name in team.present else "recall", (name,)) for name in named),
        *(Act("undo", (name,)) for name in named or team.latest),
    ]
    offered = order.options if isinstance(order, Which) else [order]
    about_orq = control(Said.of(unicodedata.normalize("NFC", text).strip()), team)
    has_more = bool(about_orq and about_orq.has_more)
    return Reading(order, [other for other in others if other not in offered], has_more)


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
        forms = (
            self.new,
            self.new_unnamed,
            self.new_perhaps,
            self.line,
            self.recall,
            self.anyone,
            self.handed,
            self.told,
            self.called,
        )
        for form in forms:
            if order := form(said):
                return order
        return self.called_last(said) or self.unaddressed(said)

    def new(self, said: Said) -> Order | None:
        """Create an agent called Nora to…"""
        rest = said.after(words.NEW)
        if rest and (bare := self.only_named(rest)):
            return bare
        if not rest or not (name := self.name(rest.skip(words.PAUSE), self.here)):
            return None
        begins_task = rest.skip(words.PAUSE).after(words.TASK_START) or rest.after(words.PURPOSE)
        if begins_task and not name.heard.istitle():
            return None  # "new agent: review it"
        text = content(name.rest).text
        if name.match.same:
            return ask(name.heard, [self.command(agent, name.rest) for agent in name.match.names])
        if name.rest.after(words.END):
            return Task(name.heard, "", new=True)
        if text and not any(map(name.rest.after, (words.PAUSE, words.THAT, words.PURPOSE))):
            return ask(name.heard, [Task(name.heard, text, new=True), self.for_anyone])
        return Task(name.heard, text, new=True) if re.search(r"\w", text) else Unclear("no_task")

    def new_unnamed(self, said: Said) -> Order | None:
        """Create a new agent to…"""
        if not (rest := said.after(words.NEW_UNNAMED)):
            return None
        if rest.after(words.END):
            return Task("", "", new=True)
        if bare := self.only_named(rest):
            return bare  # "create agent Nora"
        task = Task("", content(rest.skip(words.PURPOSE)).text, new=True)
        joins = (words.PURPOSE, words.THAT, words.PAUSE)
        if any(rest.after(join) for join in joins) and task.text:
            return task
        return ask("", [Task("", self.whole.text, new=True), self.for_anyone])  # "add agent logs"

    def new_perhaps(self, said: Said) -> Order | None:
        """Hire Nora; add Nora to the team"""
        rest = said.after(words.MAYBE_NEW)
        if not rest or not (name := self.name(rest, self.here)) or name.match.same:
            return None
        if name.heard.istitle() and name.rest.skip(words.JOINS_TEAM).after(words.END):
            return ask(name.heard, [Task(name.heard, "", new=True), self.for_anyone])
        return None

    def only_named(self, rest: Said) -> Task | None:
        """A new agent with no task, if `rest` is just a proper name that nobody has."""
        found = words.ONLY_A_NAME.match(rest.text)
        if not found or not found[1].istitle() or self.knows(found[1]):
            return None
        return Task(found[1].replace(" ", "-"), "", new=True)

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
            return self.resolve(name, lambda agent: Act("recall", (agent,)))
        if after.after(words.THAT) and (name.match.same or name.heard.istitle()):
            return self.address(name._replace(rest=after), self.for_anyone)
        return None

    def anyone(self, said: Said) -> Order | None:
        """Someone fix…; dile a alguien que…"""
        for start in (said, said.skip(words.TELL), said.skip(words.MAYBE_TELL)):
            if rest := start.after(words.ANYONE):
                return self.task("", content(rest))
        return None

    def handed(self, said: Said) -> Order | None:
        """Give the login bug to Ana"""
        if not (found := words.HAND_OVER.match(said.folded)):
            return None
        task, name = (
            said[slice(*found.span("task"))],
            self.name(said[found.start("who") :], self.here),
        )
        if not (name and name.match.same):
            return None
        return self.resolve(name, lambda agent: self.task(agent, task))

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
        if name.match.same and not is_verb and _is_imperative(name.rest):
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
        is_short = len(said.text.split()) < MIN_TASK_WORDS
        is_task = said.after(words.TASK_START)
        named = named_in(said.text, self.here)
        named = named or misspelt_in(said.text.partition(" ")[2], self.here)
        if named or said.after(words.HAND):
            at_work = tuple(name for name in named if name in self.busy)
            acts: list[Order] = []
            if named and said.text.endswith("?"):
                if len(named) == 1 and content_words(said) <= 2 and not is_task:
                    return Act("progress", tuple(named))  # "is Carla still working?"
                acts.append(Act("progress", tuple(named)))
            if at_work and ((is_short and not is_task) or words.VAGUE.search(said.folded)):
                acts.append(Act("cancel", at_work))
            return ask(", ".join(named), [*acts, *self.whole_for(named), self.for_anyone])
        if words.ABOUT_ORQ.search(said.folded.partition("\n")[0]):
            new = Task("", self.whole.text, new=True)
            return ask("", [Act("cancel"), Act("progress"), new, self.for_anyone])
        opening = said.text.split()[: MAX_NAME_WORDS + 1]
        if is_short and said.text.endswith("?"):
            return ask("", [Act("progress"), self.for_anyone])
        if is_task:
            return self.for_anyone
        if (name := self.name(said, self.here)) and name.match.names and len(name.heard) > 2:
            return ask(name.heard, [self.address(name), self.for_anyone])  # "carl take the bug"
        called = any(word.istitle() and word.endswith((",", ":")) for word in opening)
        if not called and words.VERB_AND_OBJECT.match(said.folded):
            return self.for_anyone
        if is_short and not called and content_words(said) < MIN_TASK_CONTENT_WORDS:
            return ask("", [Act("cancel"), Act("progress"), self.for_anyone])
        # In speech, any opening but a word such as "the" or "we" may be a misheard "tell Ana".
        is_plain = said.after(words.NOT_A_NAME) and not any(map(str.istitle, opening[1:]))
        if not called and (is_plain or not self.spoken):
            return self.for_anyone
        found = [match(word, self.here, self.spoken) for word in opening if len(word) > 2]
        likely = [name for each in found for name in each.names]
        return ask(" ".join(opening), [*self.whole_for(likely), self.for_anyone])

    def whole_for(self, agents: list[str]) -> list[Order]:
        return [Task(agent, self.whole.text) for agent in agents]
