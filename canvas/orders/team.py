"""What an order means once a name is found in it: who is meant, and what is asked of them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from canvas.orders import words
from canvas.orders.kinds import Act, Order, Talk, Task, Unclear, Which, ask
from canvas.orders.names import Match, fold, match, named_in
from canvas.orders.words import Said
from projections.wire.api import BUSY, AgentView

MAX_NAME_WORDS = 3
MAX_LATEST = 3
MAX_CURT_WORDS = 2
MAX_VAGUE_WORDS = 5


class Name(NamedTuple):
    heard: str
    match: Match
    rest: Said


class Team:
    """The agents that an order may name, seen from one project."""

    def __init__(self, agents: list[AgentView], project: str, spoken: bool) -> None:
        self.agents = [agent for agent in agents if not agent.subagent]
        self.project, self.spoken = project, spoken
        self.here = [agent.name for agent in self.agents if agent.path == project]
        self.everyone = [agent.name for agent in self.agents]
        present = [a for a in self.agents if a.path == project and a.state != "dismissed"]
        self.present = [agent.name for agent in present]
        self.busy = [agent.name for agent in present if agent.state in BUSY]
        present.sort(key=lambda agent: -(agent.updated_at or 0))
        self.latest = [agent.name for agent in present[:MAX_LATEST]]

    def knows(self, word: str) -> bool:
        return match(word, self.here, self.spoken).same

    def name(self, said: Said, names: list[str]) -> Name | None:
        """The name that `said` begins with: the longest known one, or else its first word."""
        for start in (said, said.skip(words.THE_AGENT)):
            spans, rest = list[Name](), start
            while len(spans) < MAX_NAME_WORDS and (word := words.WORD.match(rest.text)):
                heard = f"{spans[-1].heard} {word[1]}" if spans else word[1]
                rest = rest[word.end() :]
                spans.append(Name(heard, match(heard, names, self.spoken), rest))
            if known := [span for span in spans if span.match.same]:
                longer = spans[spans.index(known[-1]) + 1 :]
                if longer and _is_full_name(longer[0]):  # "Ana María" is not Ana
                    return longer[0]._replace(match=Match(known[-1].match.names, sure=False))
                return known[-1]
        if not spans or start.after(words.NOT_A_NAME):
            return None
        if said.after(words.NOT_A_NAME) and not spans[0].rest.after(words.THAT):
            return None  # "the reviewer to…" names someone, and "the user for…" does not
        if spans[0].heard.isdigit():  # "agent 3"
            heard = said.text[: len(said.text) - len(spans[0].rest.text)].strip()
            return Name(heard, match(heard, names, self.spoken), spans[0].rest)
        return spans[0]

    def is_known(self, said: Said) -> bool:
        name = self.name(said, self.everyone)
        return name is not None and name.match.same

    def resolve(self, name: Name, order: Callable[[str], Order], *others: Order) -> Order:
        """The order for the agent named; in doubt, a choice of the likely ones and `others`."""
        if name.match.sure:
            return order(name.match.names[0])
        if not name.match.names and match(name.heard, self.everyone, self.spoken).same:
            return Unclear("other_project")
        return ask(name.heard, [*map(order, name.match.names), *others])

    def address(self, name: Name, *others: Order) -> Order:
        """The order given by what follows a name."""
        if not (rest := self.in_this_project(name.rest)):
            return Unclear("other_project")
        joined = rest.after(words.AND) or rest.after(words.CORRECTION)
        if second := self.name((joined or rest).skip(words.COMMA), self.everyone):
            if joined and (about := second.rest.after(words.TALK_TOGETHER)):
                other = Said.of(f"{second.heard} {about.text}")
                return self.resolve(name, lambda a: self.talk(a, other) or Unclear("no_topic"))
            # "Ana and Bruno", "Ana, no, Bruno": an order goes to one agent.
            if second.match.same and (joined or second.rest.after(words.COMMA)):
                both = [n for n in name.match.names + second.match.names if n in self.here]
                heard = f"{name.heard}, {second.heard}"
                return ask(heard, [self.command(agent, second.rest) for agent in both])
        first = self.command(name.heard, rest)
        first = first.options[0] if isinstance(first, Which) else first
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
        meant = after.after(words.PROJECT) or project.rest.after(words.PROJECT)
        if not project.match.same:
            return None if meant or rest.text.startswith("@") else rest
        joins = project.rest.after(words.PAUSE) or project.rest.after(words.THAT)
        if rest.after(words.COMMA) and not (meant or joins):
            return rest  # "Ana, in tienda the cart fails"
        paths = {agent.path for agent in self.agents if agent.project in project.match.names}
        return project.rest.skip(words.PROJECT) if self.project in paths else None

    def command(self, agent: str, rest: Said) -> Order:
        said = content(rest)
        if (after := said.after(words.COME_BACK)) and after.after(words.END):
            return Act("recall", (agent,))
        asked = said.after(words.ASK)
        if asked and self.is_known(asked) and isinstance(line := self.talk(agent, asked), Talk):
            return ask("", [line, Task(agent, said.text)])
        other = said.skip(words.FILLER).after(words.TALK_TO)
        talk = other and self.talk(agent, other)
        if not other or not talk or talk == Unclear("same_project"):
            return self.task(agent, said)
        about_a_line = self.is_known(other) or words.PROJECT.search(other.folded)
        if isinstance(talk, Unclear) and not about_a_line:
            return self.task(agent, said)  # "talk to Stripe about it"
        return ask("", [talk, Task(agent, said.text)]) if isinstance(talk, Which) else talk

    def task(self, agent: str, said: Said) -> Order:
        if said.after(words.END):
            return Unclear("no_task")
        if self.spoken and is_answer(said):
            return Unclear("answer")
        # It may be two orders, as in "tell Ana to lint and Bruno to test".
        joined = " , ".join(words.NEXT_CLAUSE.findall(said.folded)) if agent else said.text
        if others := [name for name in named_in(joined, self.here) if name != agent]:
            return ask(others[0], [Task(name, said.text) for name in [agent, *others]])
        if said.text.startswith("/"):
            return Task(agent, said.text)
        is_curt = len(said.text.split()) <= MAX_CURT_WORDS and not said.after(words.TASK_START)
        is_vague = words.VAGUE.search(said.folded) and content_words(said) <= MAX_VAGUE_WORDS
        is_task = said.after(words.TASK_START) or said.after(words.VERB_AND_ARTICLE)
        if is_task and not said.folded.startswith(("take", "please")):
            is_vague = False
        is_question = said.text.lower().startswith(("qué", "¿"))
        is_sent_off = said.after(words.WHITHER) and content_words(said) <= MAX_CURT_WORDS
        opens_remark = said.skip(words.FILLER).after(words.REMARK) and "?" not in said.text
        is_remark = opens_remark and content_words(said) <= MAX_CURT_WORDS
        task = Task(agent, said.text)
        if is_question or not (is_curt or is_vague or is_sent_off or is_remark):
            return task
        if agent in self.busy:  # "Ana, chill"
            return ask(agent, [Act("cancel", (agent,)), task, Act("dismiss", (agent,))])
        if agent in self.present:
            leave = Act("dismiss", (agent,))
            return ask(agent, [leave, task] if is_sent_off else [task, leave])
        return ask(agent, [Act("recall", (agent,)), task]) if agent in self.here else task

    def address_of(self, peer: AgentView) -> str:
        """NAME@PROJECT, with the project's path if another has its name."""
        paths = {a.path for a in self.agents if fold(a.project) == fold(peer.project)}
        return f"{peer.name}@{peer.path if len(paths) > 1 else peer.project}"

    def talk(self, agent: str, said: Said) -> Order | None:
        """Luis of project tienda about…"""
        about = words.ABOUT.search(said.folded) or words.OF_TOPIC.search(said.folded)
        who = said[: about.start()] if about else said
        if not (name := self.name(who, self.everyone)):
            return None
        if not about or said[about.end() :].after(words.END):
            return Unclear("no_topic")
        peers, sure = self.agents, True
        if not name.rest.after(words.END):
            where = name.rest.skip(words.OF_PROJECT).skip(words.PROJECT)
            project = self.name(where, [peer.project for peer in self.agents])
            if not project or not project.match.names:
                return Unclear("unknown_project")
            peers = [peer for peer in peers if peer.project in project.match.names]
            sure = project.match.sure
        near = match(name.heard, [a.name for a in peers if a.path == self.project], self.spoken)
        peers = [peer for peer in peers if peer.path != self.project]
        found = match(name.heard, [peer.name for peer in peers], self.spoken)
        if near.same and not found.same:
            return Unclear("same_project")
        talks: list[Order] = [
            Talk(agent, self.address_of(peer), said.text[about.end() :])
            for peer in peers
            if peer.name in found.names
        ]
        sure = sure and found.sure and len(talks) == 1 and not near.same
        return talks[0] if sure else ask(name.heard, talks)


def content(rest: Said) -> Said:
    """What is asked of an agent, without the words that join it to the name."""
    is_question = rest.text.lstrip().lower().startswith("qué")
    said = rest.after(words.PAUSE) or (rest if is_question else rest.skip(words.THAT))
    return Said(said.text.strip(), said.folded.strip())


def content_words(said: Said) -> int:
    return len(set(re.findall(r"[\w'’]+", said.folded)) - words.EMPTY - words.EVERYONE)


def _is_full_name(name: Name) -> bool:
    return name.heard.istitle() and bool(
        name.rest.after(words.THAT) or name.rest.after(words.PAUSE)
    )


def is_answer(said: Said) -> bool:
    return words.ANSWERS.issuperset(re.findall(r"\w+", said.folded))
