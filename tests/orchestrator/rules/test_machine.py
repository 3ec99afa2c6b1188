"""Any order of commands, replies, failures and restarts keeps the invariants, and can finish."""

import json
from contextlib import suppress
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from naive import Naive
from world import PROFILE, World, snapshot, text, use

from cli.demo.scripted import validity
from cli.demo.scripted.request import Request
from events import kinds as e
from events.codec import decode, encode
from events.values import Hook, Mode, Usage
from orchestrator.errors import Refused
from orchestrator.history.verify import command_of
from orchestrator.rules import due, free
from orchestrator.rules.decide import step
from projections.state.session import Session

HOOKS = (
    Hook("PreToolUse", "", "guard"),
    Hook("PreToolUse", "Read|Bash", "guard"),
    Hook("PostToolUse", "", "format"),
    Hook("PostToolUseFailure", "", "report"),
)
TERMS = [
    *[{"yes": True, "hooks": HOOKS}] * 2,
    {"hooks": HOOKS, "check": "make", "compact_at": 300},
    {"yes": True},
    {"yes": True, "max_depth": 1, "max_colleagues": 2},
    *[{"yes": True, "deny": ("change", "run")}] * 2,
    {"yes": True, "line_balance": 2},
    {"yes": True, "compact_at": 300},
    {"yes": True, "max_tokens": 80},
    {"check": "make", "setup": "make", "max_turns": 4},
    {"yes": True, "budget": 1.0},
    {"yes": True, "budget": 3.0},
    {"yes": True, "check": "make"},
    {"yes": True, "max_turns": 2, "subagent_turns": 1},
    {"timeout": 5.0, "subagent_turns": 2},
    {"unattended": True},
    {"plan": True, "check": "make"},
    {"edits": True},
    {"yes": True, "unattended": True, "check": "make"},
    *[{}] * 3,
]
TRIES = [
    *[{"yes": True, "check": "make", "tries": 3}] * 3,
    {"check": "make", "tries": 2, "timeout": 5.0},
    {"yes": True, "check": "make", "tries": 2, "budget": 1.5},
]
THINKING = {"type": "thinking", "thinking": "hmm", "signature": "signed"}
REWRITES = (e.MemoryCompacted, e.ThinkingDropped, e.MemoryCleared)
dice = st.randoms(use_true_random=True)


def a_call(dice, names):
    someone = dice.choice(names)
    return dice.choice(
        [
            *[use("abrir", tarea="task", aislado=dice.random() < 0.2)] * 4,
            *[use("decir", agente=someone, mensaje="more")] * 2,
            *[use("conversar", tema=dice.choice("tttu"), falta=dice.choice(["", "port"]))] * 3,
            use("abrir"),
            use("abrir", tarea="task", comprobar="make"),
            *[use("preguntar", pregunta="Which?")] * 2,
            use("decir", agente=someone, mensaje="note", nota=True),
            use("despedir", agente=someone),
            use("delegar", encargo="find it"),
            use("leer", size=dice.choice([0, 900])),
            use("leer", secret=True),
            use("escribir"),
            use("ejecutar"),
            use("volar"),
        ]
    )


class Orq(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.naive, self.sent = Naive(), {}
        self.world = World(self.watch)
        self.world.open("c", "Eva", project="/a")

    def watch(self, id, events):
        self.naive.watch(id, events)
        for event in events:
            if isinstance(event, REWRITES):
                self.sent.pop((id, event.agent), None)

    def anyone(self, dice):
        return dice.choice([(id, a) for id, a in self.world.agents() if not a.subagent_of])

    def check_request(self, id, agent):
        """Valid for the API, an extension of the last, and free of any subagent's own words."""
        body = self.world.body(id, agent)
        validity.check(Request(body, {}), {"signed"})
        assert agent.subagent_of or b"SUBAGENT'S OWN" not in body
        assert not any(f"{name} saw".encode() in body for name in self.subagents_of(id, agent))
        if not agent.request.compaction:
            messages, before = json.loads(body)["messages"], self.sent.get((id, agent.name), [])
            for message in messages:
                message["content"][-1].pop("cache_control", None)
            assert messages[: len(before)] == before
            self.sent[id, agent.name] = messages

    def subagents_of(self, id, agent):
        return [
            a.name
            for a in self.world.sessions[id].agents.values()
            if a.subagent_of and a is not agent
        ]

    def take_turn(self, dice, id, agent):
        world, luck = self.world, dice.random()
        self.check_request(id, agent)
        if luck < 0.08:
            kind = dice.choice(["passing", "final", "overflow", "signature"])
            billed = dice.choice([None, Usage(5, dollars=0.5)])
            world.submit(id, e.ModelFailed(kind, "It failed.", usage=billed, agent=agent.name))
        elif luck < 0.14:
            stop = dice.choice(["max_tokens", "refusal", "model_context_window_exceeded", "new"])
            world.reply(id, agent, dice.choice([[text("half")], [use("escribir")]]), stop)
        elif luck < 0.18:
            world.reply(id, agent, [])
        elif luck < 0.55 and (agent.request.turns or agent.parent):
            world.reply(id, agent, [THINKING, text("answer")])
        else:
            names = list(world.sessions[id].agents)
            aloud = text("SUBAGENT'S OWN" if agent.subagent_of else "Working.")
            calls = [a_call(dice, names) for _ in range(dice.randint(1, 3))]
            world.reply(id, agent, [THINKING, aloud, *calls])

    @initialize(dice=dice)
    def begin(self, dice):
        self.world.send("a", "Ana", "go", **dice.choice(TERMS + TRIES))

    @rule(dice=dice, steps=st.sampled_from([1, 8, 30]))
    def effects_finish(self, dice, steps):
        for _ in range(steps):
            ready = [d for d in self.world.due() if not isinstance(d[2], due.Expire) or steps == 1]
            if ready and dice.random() < 0.9:
                id, agent, effect = dice.choice(ready)
                if isinstance(effect, due.Ask):
                    self.take_turn(dice, id, agent)
                else:
                    self.world.perform(id, agent, effect, dice.choice([0, 1]), dice.random())
            elif questions := self.world.questions():
                self.answer(dice, *dice.choice(questions))

    def answer(self, dice, id, question):
        world = self.world
        answer = dice.choice(["yes", "yes", "always", "no"])
        if answer == "always" and not question.rules:
            with pytest.raises(Refused):
                world.answer(id, question, answer)
            return
        others = [asked for asked in world.questions() if asked != (id, question)]
        world.answer(id, question, answer)
        if answer == "always":  # it answers the same question in its own project, and no other
            for session, other in others:
                same_project = world.sessions[session].project == world.sessions[id].project
                covered = same_project and other.rules == question.rules
                asker = world.sessions[session].agents[other.agent]
                if (session, other) in world.questions():
                    assert not covered, "a saved rule left its question open"
                elif not covered:
                    assert asker.request is None or asker.request.stop, "always went too far"

    @rule(dice=dice)
    def the_user_sends_to_nobody(self, dice):
        project = dice.choice(["/a", "/b"])
        found, expected = self.world.free_agent(project), self.naive.free_agents(project)
        if not found:
            assert not expected
            return
        id, agent = found
        assert (id, agent.name) == expected[-1] and free.is_free(self.world.sessions[id], agent)
        self.world.send(id, agent.name, "go", **dice.choice(TERMS + TRIES * 2))
        self.effects_finish(dice, 8)

    @rule(dice=dice)
    def the_user_acts(self, dice):
        id, agent = self.anyone(dice)
        name, requests = agent.name, agent.queue or [None]
        commands = [
            e.AgentDismissed(agent=name),
            e.AgentRecalled(agent=name),
            e.MemoryCleared(PROFILE.prompt, agent=name),
        ]
        if request := dice.choice(requests):
            commands.append(e.RequestStopped(request.id, "cancelled", "No.", agent=name))
        if free.steerable(agent):
            commands.append(e.NoteAdded("steer", steer=True, agent=name))
        luck = dice.random()
        if luck < 0.1:
            self.world.talk(id, agent, "t", **dice.choice(TERMS))
        elif luck < 0.5:
            self.world.send(id, name, "go", **dice.choice(TERMS))
        else:
            with suppress(Refused):
                self.world.submit(id, dice.choice(commands))
        self.effects_finish(dice, 8)

    @rule(dice=dice, mode=st.sampled_from(get_args(Mode)))
    def the_user_changes_the_mode(self, dice, mode):
        running = [(id, request) for id, agent in self.world.agents() for request in agent.queue]
        if running:
            id, request = dice.choice(running)
            with suppress(Refused):
                self.world.submit(id, e.ModeChanged(request.id, mode, agent=request.agent))
        self.effects_finish(dice, 8)

    @rule(dice=dice)
    def the_user_compacts(self, dice):
        id, agent = self.anyone(dice)
        if agent.memory.turn_starts():
            self.world.send(id, agent.name, "/compact", compacts=True, **dice.choice(TERMS))
        self.effects_finish(dice, 8)

    @rule(dice=dice)
    def the_daemon_restarts(self, dice):
        live = {id: snapshot(session) for id, session in self.world.sessions.items()}
        bodies = self.bodies()
        self.world.restart()
        assert {id: snapshot(session) for id, session in self.world.sessions.items()} == live
        assert self.bodies() == bodies
        self.effects_finish(dice, 8)

    def bodies(self):
        return [self.world.body(i, a) for i, a, d in self.world.due() if isinstance(d, due.Ask)]

    @invariant()
    def both_ends_of_a_line_agree(self):
        self.naive.lines_agree()

    @invariant()
    def nothing_is_stuck(self):
        if any(agent.busy for _, agent in self.world.agents()):
            moving = [d for _, _, d in self.world.due() if not isinstance(d, due.Expire)]
            assert moving or self.world.questions()

    def teardown(self):
        world = self.world
        for _ in range(5000):
            if ready := [d for d in world.due() if not isinstance(d[2], due.Expire)]:
                id, agent, effect = ready[0]
                if isinstance(effect, due.Ask):
                    self.check_request(id, agent)
                    world.reply(id, agent, [text("answer")])
                else:
                    world.perform(id, agent, effect)
            elif questions := world.questions():
                world.answer(*questions[0], "yes")
            else:
                break
        assert all(request["result"] for request in self.naive.requests.values())
        self.inputs_decide_the_same_log()

    def inputs_decide_the_same_log(self):
        sessions, again = {id: Session(id) for id in self.world.sessions}, []
        for id, data in self.world.log:
            if (event := decode(data)).outside:
                decided = step(sessions[id], command_of(event), event.at, len(again))
                again += [(id, decode(encode(each))) for each in decided]
        assert again == [(id, decode(data)) for id, data in self.world.log]


TestAnyOrder = Orq.TestCase
TestAnyOrder.settings = settings(
    max_examples=120,
    stateful_step_count=20,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],  # the dice are seeds, so shrinking takes minutes and gains little
)
