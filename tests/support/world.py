"""The real rules and folds, with the model, tools, clock and disk swapped for plain values."""

import json
from collections import defaultdict

from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from events import kinds as e
from events.codec import decode, encode
from events.values import Change, HookSaid, Line, Model, Need, Plan, Profile, Prompt, Terms, Usage
from orchestrator.errors import Refused
from orchestrator.rules import due as effects
from orchestrator.rules import free, lines
from orchestrator.rules.decide import Inspected, step
from orchestrator.rules.permitting import answers
from orchestrator.rules.request_body import request_body, turn_of
from projections.state.calls import arguments
from projections.state.fold import fold
from projections.state.session import Agent, Request, Session
from projections.views.agents import agent_view

READS = {"leer": "read", "buscar": "read"}
TOOLS = READS | {"delegar": "read", "escribir": "change", "ejecutar": "run"}
TOOLS |= dict.fromkeys(("abrir", "decir", "despedir", "conversar", "preguntar"), "team")
BODY = b'{"tools":[],"system":[{"type":"text","text":"Be good."}]}'
PROFILE = Profile(Prompt("main", TOOLS), "/project")
TERMS = Terms("sender", Model("model", 100_000, 1000), Prompt("subagent", READS))
DOLLARS_A_TURN = 0.25


def use(name, **input):
    return {"type": "tool_use", "name": name, "input": input}


def text(words):
    return {"type": "text", "text": words}


def snapshot(value, top=True):
    """State as plain data. An agent or request is spelt out once, and named elsewhere."""
    if isinstance(value, Agent | Request) and not top:
        return value.name if isinstance(value, Agent) else value.id
    if isinstance(value, Struct):
        own = isinstance(value, Session)
        return {name: snapshot(field, own) for name, field in asdict(value).items()}
    if isinstance(value, dict):
        return {key: snapshot(item, top) for key, item in value.items()}
    return [snapshot(item, False) for item in value] if isinstance(value, list) else value


class World:
    """Two projects, with the user's agents Ana and Luis."""

    def __init__(self, watch=lambda session, events: None):
        self.sessions, self.log, self.watch = {}, [], watch
        self.calls = 0
        self.saved = defaultdict(tuple)  # project: the rules that `always` saved
        self.open("a", "Ana")
        self.open("b", "Luis")

    def open(self, id, name, profile=PROFILE, project=None):
        self.sessions[id] = Session(id)
        self.submit(id, e.AgentOpened(project or f"/{id}", profile, agent=name))

    def submit(self, id, command):
        events = []
        try:
            events.extend(step(self.sessions[id], command, float(len(self.log)), len(self.log)))
        except Refused:
            assert not events, "a refusal came after an event"
            raise
        self.log += [(id, encode(event)) for event in events]
        self.watch(id, events)
        return events

    def rebuilt(self):
        return {
            id: fold(Session(id), (decode(data) for owner, data in self.log if owner == id))
            for id in self.sessions
        }

    def restart(self):
        self.sessions = self.rebuilt()

    def agents(self):
        return [(s.id, a) for s in self.sessions.values() for a in s.agents.values()]

    def questions(self):
        return [(s.id, q) for s in self.sessions.values() for q in s.questions.values()]

    def due(self):
        """What could happen next. A line's asker cannot go on until its peer has answered."""
        return [
            (id, agent, effect)
            for id, agent in self.agents()
            for effect in effects.due(agent)
            if not (isinstance(effect, effects.Run) and self._awaits_peer(id, agent, effect))
        ]

    def send(self, id, name, words, tries=0, compacts=False, **terms):
        given = {"terms": replace(TERMS, **terms), "tries": (TERMS.model,) * tries}
        return self.submit(id, e.RequestReceived(words, **given, compacts=compacts, agent=name))

    def submit_each(self, commands):
        for session, command in commands:
            self.submit(session.id, command)

    def free_agent(self, project):
        views = [agent_view(self.sessions[id], agent) for id, agent in self.agents()]
        view = free.newest_free([view for view in views if view.path == project], "")
        return view and (view.session, self.sessions[view.session].agents[view.name])

    def answer(self, id, question, answer):
        session = self.sessions[id]
        given = e.QuestionAnswered(question.question, answer, agent=question.agent)
        self.saved[session.project] += answers.rules_to_save(session, given)
        self.submit_each(answers.commands(self.sessions, session, given))

    def talk(self, id, agent, topic, **terms):
        line = self._line(id, agent, topic)
        ours, theirs = self.sessions[id], self.sessions[line.peer.session]
        lines.check_opening(ours, theirs, line)
        self.submit_each(lines.opening(ours, theirs, line, "talk", replace(TERMS, **terms)))

    def body(self, id, agent):
        return request_body(turn_of(self.sessions[id], agent, BODY))

    def reply(self, id, agent, blocks, stop=None, tokens=10):
        calls = [block for block in blocks if block["type"] == "tool_use"]
        blocks = [b | {"id": self._call_id()} if b in calls else b for b in blocks]
        turn = e.ModelTurn(
            Raw(json.dumps(blocks).encode()),
            stop or ("tool_use" if calls else "end_turn"),
            Usage(tokens, dollars=DOLLARS_A_TURN),
            sent=agent.memory.checksum,
            summary=agent.request.compaction is not None,
            agent=agent.name,
        )
        return self.submit(id, turn)

    def perform(self, id, agent, effect, exit=0, luck=1.0):
        """Any effect but a model turn, with the outcome that its edge would give."""
        name = agent.name
        match effect:
            case effects.Begin():
                self.submit(id, e.RequestStarted(effect.request, agent=name))
            case effects.Save():
                self.submit(id, e.WorkSaved("commit", agent=name))
            case effects.Expire():
                self.submit(id, e.RequestStopped(effect.request, "limit", "Late.", agent=name))
            case effects.OpenAttempts():
                for _ in agent.request.tries.models:
                    own = f"T{len(self.sessions[id].agents)}"
                    profile = replace(PROFILE, branch=own, check=agent.request.check)
                    self.submit(id, e.DelegationSpawned(name, "", profile, agent=own))
                    self.submit(id, e.RequestReceived("try", sender=name, agent=own))
            case effects.CheckAttempt(request, 0):
                self.submit(id, e.AttemptChecked(request, 0, int(luck > 0.1), agent=name))
            case effects.CheckAttempt(request, attempt):
                change = Change("tests/test_a.py" if luck < 0.2 else "a.py", "old", "new")
                facts = {"changes": (change,), "problem": "A conflict." if luck > 0.9 else ""}
                self.submit(id, e.AttemptChecked(request, attempt, exit, **facts, agent=name))
            case effects.IntegrateAttempt(request, attempt):
                facts = {"stale": 0.05 < luck < 0.3, "problem": "No room." if luck <= 0.05 else ""}
                self.submit(id, e.AttemptIntegrated(request, attempt, **facts, agent=name))
            case effects.Inspect():
                call = agent.calls[effect.call]
                try:
                    command = Inspected(name, call.id, self._plan(id, agent, call))
                except Refused as refusal:
                    command = e.ToolReturned(call.id, str(refusal), error=True, agent=name)
                self.submit(id, command)
            case effects.Run() if agent.calls[effect.call].by == "hook":
                decision = (*("ask", "deny") * 3, "stop", *[None] * 34)[int(luck * 40)]
                said = HookSaid(decision, context="mind this" if exit else "")
                self.submit(id, e.ToolReturned(effect.call, "ran", hook=said, agent=name))
            case effects.Run():
                call = agent.calls[effect.call]
                try:
                    fields = self._run(id, agent, call, exit)
                except Refused as refusal:
                    fields = {"text": str(refusal), "error": True}
                if fields:
                    self.submit(id, e.ToolReturned(call.id, **fields, agent=name))

    def _call_id(self):
        self.calls += 1
        return f"call{self.calls}"

    def _line(self, id, agent, topic):
        ours = self.sessions[id]
        theirs = self.sessions["b" if ours.project == "/a" else "a"]
        return Line(lines.end_of(ours, agent), lines.end_of(theirs, theirs.first), topic)

    def _plan(self, id, agent, call):
        given = arguments(call)
        need = Need(call.name, call.kind, "file", free=call.kind in ("read", "team"))
        need = replace(
            need, rule=f"{call.name}(file)", guard="secret" if given.get("secret") else ""
        )
        if call.name == "preguntar":
            return Plan((need,), question=given["pregunta"])
        if call.name != "conversar":
            return Plan((need,), saved=self.saved[self.sessions[id].project])
        line = self._line(id, agent, given["tema"])
        lines.check_no_circle(self.sessions, line)
        return Plan((need,), "message", line=line, missing=given.get("falta", ""))

    def _run(self, id, agent, call, exit):
        given, me, session = arguments(call), agent.name, self.sessions[id]
        target = session.agents.get(given.get("agente"))
        if call.name == "abrir":
            name = given.get("nombre") or f"C{len(session.agents)}"
            profile = replace(PROFILE, branch=name if given.get("aislado") else "")
            profile = replace(profile, check=given.get("comprobar", ""))
            self.submit(id, e.DelegationSpawned(me, call.id, profile, agent=name))
            if given.get("tarea"):
                self.submit(id, e.RequestReceived(given["tarea"], sender=me, agent=name))
        elif call.name == "decir" and target:
            kind = e.NoteAdded if given.get("nota") else e.RequestReceived
            self.submit(id, kind(given["mensaje"], sender=me, agent=target.name))
        elif call.name == "despedir" and target:
            self.submit(id, e.AgentDismissed(me, agent=target.name))
        elif call.name == "conversar":
            return self._converse(id, agent, call)
        exit = given.get("exit", exit) if call.name == "ejecutar" else None
        return {"text": f"{me} saw {given}" + " " * given.get("size", 0), "exit": exit}

    def _served(self, id, call):
        line = call.plan.line
        return lines.delivered(self.sessions[line.peer.session], line, f"{id}-{call.seq}")

    def _awaits_peer(self, id, agent, effect):
        call = agent.calls[effect.call]
        served = call.plan.line and self._served(id, call)
        return bool(served and not served.result and (served.stop or not agent.request.stop))

    def _converse(self, id, agent, call):
        line, served = call.plan.line, self._served(id, call)
        if served and served.result:
            words, failed = lines.reply(served)
            return {"text": words, "error": failed, "usage": served.spent}
        if served:
            command = lines.withdrawal(served)
        else:
            key, terms = f"{id}-{call.seq}", replace(TERMS, yes=True, check="make")
            command = lines.message(self.sessions, line, "message", peer_terms=terms, key=key)
        self.submit(line.peer.session, command)
        return None
