"""Looks after background commands: tells each agent when one ends, and ends those that must.

They are not in the log, only their starts are. So whether one must end is asked of the session
whenever that may have changed, and at each start of the daemon.
"""

import asyncio
from contextlib import suppress
from hashlib import sha256

import msgspec

from events import kinds as e
from events.errors import Expected
from events.rule import NETWORK, OUTSIDE, parse
from events.values import Terms
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from projections.state.session import Agent, Session
from projections.views.display import brief
from tools.jobs import background
from tools.jobs.background import Background
from tools.jobs.job import Job
from tools.shell import sandboxed

MAX_COMMAND_CHARS = 80


class Owner(msgspec.Struct):
    """Who started a command, and under what rules."""

    session: str
    project: str
    agent: str
    seq: int  # of its call
    limits: list[str]
    grants: list[str]


def owner_of(one: Background) -> Owner | None:
    """Blocking. None until the call that started it has returned."""
    try:
        return msgspec.json.decode(one.job.read("owner"), type=Owner)
    except msgspec.DecodeError:
        return None


def backgrounds(engine: Engine) -> "Backgrounds":
    return engine.service(Backgrounds)


class Backgrounds:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.home = engine, str(engine.home.folder)
        self._watched: dict[str, tuple[Background, Owner]] = {}  # by the job's name
        engine.feed.listeners.append(self._hear)

    async def close(self) -> None:
        """They outlive the daemon."""

    async def resume(self) -> None:
        """Takes over from an earlier daemon, which may have died just after a cancel."""

        def untold() -> list[tuple[Background, Owner]]:
            background.remove_old(self.home)
            found = [one for one in background.listed(self.home) if one.job.running or not one.told]
            return [(one, owner) for one in found if (owner := owner_of(one))]

        for one, owner in await asyncio.to_thread(untold):
            self._watch(one, owner)
            self.engine.spawn(self._catch_up(one, owner))

    async def adopt(
        self, session: Session, agent: Agent, sender: Sender, job: str, seq: int
    ) -> None:
        """Before the call that started the job returns."""
        one = background.load(Job(self.home, job, background=True))
        if one and job not in self._watched:
            terms = agent.queue[0].terms
            grants = sorted(_grants(one, terms, sender))
            name = agent.owner.name
            owner = Owner(session.id, session.project, name, seq, sorted(_limits(terms)), grants)
            data = msgspec.json.encode(owner)
            await asyncio.to_thread((one.job.folder / "owner").write_bytes, data)
            self._watch(one, owner)
            call = next(call for call in agent.calls.values() if call.seq == seq)
            if agent.queue[0].terms.plan and call.plan and not call.plan.read_only:
                await self._end_as_looser(one, owner)  # the mode changed while it came up

    def running(self, session: Session, agent: str) -> list[Background]:
        return [one for one, _ in self._of(session, agent) if one.job.running]

    async def end_looser(self, session: Session, agent: Agent, sender: Sender) -> None:
        """Before a request starts: it inherits nothing that its own rules would not give."""
        terms = agent.queue[0].terms
        for one in background.listed(self.home, f"{session.id}-{agent.name}"):
            if not (owner := owner_of(one)):
                continue
            denies_more = terms.plan or not _limits(terms) <= set(owner.limits)
            if denies_more or not set(owner.grants) <= _grants(one, terms, sender):
                await self._end_as_looser(one, owner)

    async def _end_as_looser(self, one: Background, owner: Owner) -> None:
        await asyncio.to_thread(one.stop, "stricter")
        await asyncio.to_thread(one.drop_output)
        await self._tell(one, owner)

    def _of(self, session: Session, agent: str) -> list[tuple[Background, Owner]]:
        return [
            (b, o) for b, o in self._watched.values() if (o.session, o.agent) == (session.id, agent)
        ]

    def _hear(self, session: Session, events: list[e.Event]) -> None:
        if not self._watched:
            return
        for event in events:
            if _starts_planning(event):
                for agent in session.agents[event.agent].tree:
                    for one, owner in self._of(session, agent.name):
                        self.engine.spawn(self._end_as_looser(one, owner))
            elif reason := _ends_them(event):
                for one, owner in self._of(session, event.agent):
                    if owner.seq < event.seq:
                        one.job.end(reason)

    async def _catch_up(self, one: Background, owner: Owner) -> None:
        def reasons() -> list[str]:
            events = self.engine.reader.events(owner.session, [])
            own = [event for event in events if event.agent == owner.agent]
            if not own:  # its session was forgotten
                return ["user"]
            if any(_starts_planning(event) and event.seq > owner.seq for event in own):
                return ["stricter"]
            return [why for event in own if event.seq > owner.seq and (why := _ends_them(event))]

        if found := await asyncio.to_thread(reasons):
            one.job.end(found[0])

    def _watch(self, one: Background, owner: Owner) -> None:
        async def look() -> None:
            if await asyncio.to_thread(sandboxed.exposed, one.job.folder):
                one.job.end("exposed")

        async def watch() -> None:
            await one.job.wait(meanwhile=look)
            await self._tell(one, owner)

        self._watched[one.job.folder.name] = one, owner
        self.engine.spawn(watch())

    async def _tell(self, one: Background, owner: Owner) -> None:
        with suppress(Expected, KeyError):  # its session is gone, or has too many notes
            session = await self.engine.session(owner.session)
            if not self._watched.pop(one.job.folder.name, None) or one.told:
                return
            result = one.job.result(most=0)
            if result and result.ending != "cleared":
                text = f"Your {one.describe(result)}: {brief(one.about.command, MAX_COMMAND_CHARS)}"
                if result.ending in ("exited", "timeout", "unknown"):
                    text += f"\nIts output: ejecutar `job read {one.about.number}`."
                self.engine.submit(session, e.NoteAdded(text, agent=owner.agent), sync=False)
                await self.engine.log.flushed()
        self._watched.pop(one.job.folder.name, None)
        one.mark_told()


def _ends_them(event: e.Event) -> str | None:
    match event:
        case e.RequestStopped(status="cancelled"):
            return "cancelled"
        case e.AgentDismissed():
            return "dismissed"
        case e.MemoryCleared():
            return "cleared"
    return None


def _starts_planning(event: e.Event) -> bool:
    return isinstance(event, e.ModeChanged) and event.mode == "plan"


def _limits(terms: Terms) -> set[str]:
    """What these rules take from a command."""
    lists = {"deny": terms.deny, "ask": terms.ask, "protected": terms.protected}
    return {f"{name} {entry}" for name, entries in lists.items() for entry in entries}


def _grants(one: Background, terms: Terms, sender: Sender) -> set[str]:
    """What these rules give such a command beyond the plain sandbox."""
    settings = sender.settings
    lists = ("writable", "readable", "pass_files", "hosts", "ports")
    grants = {f"{name} {entry}" for name in lists for entry in getattr(settings, name)}
    for name in sender.env.keys() & settings.pass_env:  # only its value's own request masks it
        grants.add(f"pass_env {name} {sha256(sender.env[name].encode()).hexdigest()[:8]}")
    if settings.sandbox == "off":
        grants.add("sandbox off")
    if not one.about.own_network:
        reaching = (NETWORK, OUTSIDE)
        grants |= {rule for rule in terms.allow if parse(rule, terms.path_tools).name in reaching}
    return grants
