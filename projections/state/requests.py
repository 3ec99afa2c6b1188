"""Requests and rounds: each request has one result, and a round counts those still to come."""

from zlib import crc32

from msgspec.structs import replace

from events.codec import encode
from events.kinds import ModeChanged, NoteAdded, RequestReceived, RequestStarted, ResultReturned
from events.values import Attachment, Mode, Terms, Usage
from projections.state import lines
from projections.state.messages import Memory
from projections.state.session import Agent, Attempt, Request, Session, Tries


def received(session: Session, agent: Agent, event: RequestReceived) -> None:
    if event.terms:
        request = Request(event.request, agent.name, event.text, event.terms, event.seq)
        request.check = event.terms.check
        request.tries = Tries(event.tries) if event.tries else None
    else:
        parent = session.agents[event.sender].queue[0]
        request = Request(event.request, agent.name, event.text, parent.terms, event.seq, parent)
        request.check = agent.profile.check
        if not agent.subagent_of:
            parent.round.append(request)
            parent.outstanding += 1
        if parent.tries:
            parent.tries.attempts[request.id] = Attempt(request)
    request.attachments, request.compacts = event.attachments, event.compacts
    agent.first = agent.first or request
    if event.key:
        session.keys[event.key] = request.id
        session.keyed[event.key] = checksum(event.text, event.attachments)
    if event.line:
        request.line = event.line
        lines.record(session, event.line)
    session.requests[request.id] = agent.latest = request
    agent.queue.append(request)


def noted(session: Session, agent: Agent, event: NoteAdded) -> None:
    agent.notes.append(event)
    if event.key:
        session.keys[event.key] = agent.queue[0].id
        session.keyed[event.key] = checksum(event.text, event.attachments)


def checksum(text: str, attachments: tuple[Attachment, ...]) -> int:
    # What a `/NAME` stands for may hold a command's output, and differ when it is sent again.
    return crc32(encode((text, [one for one in attachments if not one.command])))


def mode_of(terms: Terms) -> Mode:
    if terms.plan:
        return "plan"
    if terms.yes:
        return "yes"
    return "edits" if terms.edits else "ask"


def in_mode(terms: Terms, mode: Mode) -> Terms:
    return replace(terms, plan=mode == "plan", edits=mode == "edits", yes=mode == "yes")


def open_under(session: Session, origin: Request) -> list[Request]:
    """The user's request, and those that it brought, while they have no result."""
    return [r for agent in session.agents.values() for r in agent.queue if r.origin is origin]


def mode_changed(session: Session, event: ModeChanged) -> None:
    for request in open_under(session, session.requests[event.request]):
        request.terms = in_mode(request.terms, event.mode)


def held_up(agent: Agent, why: str, at: float) -> None:
    """The clock of the user's request stands still while any of its commands waits for a slot."""
    agent.held_up = why
    if agent.profile.remote or not agent.request:  # a worker may never come
        return
    origin = agent.request.origin
    origin.queued_seconds, origin.queued_since = seconds_queued(origin, at), at
    if why:
        origin.queued[agent.name] = None
    else:
        origin.queued.pop(agent.name, None)


def seconds_queued(request: Request, now: float) -> float:
    return request.queued_seconds + (now - request.queued_since if request.queued else 0)


def started(agent: Agent, event: RequestStarted) -> None:
    request = agent.queue[0]
    request.started_at = event.at
    if event.instructions:
        agent.instructions, agent.update = event.instructions, event.update
    news = situation_text(event.situation, changed=bool(agent.situation))
    agent.situation |= event.situation
    if request.compacts:  # the summary restates the instructions and the situation
        request.phase = "thinking"
    else:
        cue = agent.profile.prompt.cue
        told(agent, event.update, news, request.text, cue, attachments=request.attachments)
    if request.tries:
        request.phase = "ended"  # it takes no turn


def situation_text(topics: dict[str, str], *, changed: bool = False) -> str:
    """These words enter the messages with no event to hold them: they are the log's format."""
    lines = [line for line in topics.values() if line]
    if not lines:
        return ""
    if changed:
        lines.insert(0, "Changed since your last request:")
    return "\n".join(["<context>", *lines, "</context>"])


def told(agent: Agent, *texts: str, attachments: tuple[Attachment, ...] = ()) -> None:
    """Whatever the agent reads next brings the notes that waited for it."""
    noted = [attachment for note in agent.notes for attachment in note.attachments]
    agent.memory.add_told([*(note.text for note in agent.notes), *texts], [*noted, *attachments])
    request = agent.queue[0]
    if steers := tuple(note.text for note in agent.notes if note.steer):
        request.steers, request.last_calls = request.steers + steers, 0
        request.failed_checks = 0
    request.phase, request.checked = "thinking", False
    request.questions = ()
    agent.notes.clear()


def returned(session: Session, agent: Agent, event: ResultReturned) -> None:
    request = session.requests[event.request]
    if request is agent.request:
        agent.notes = [replace(note, steer=False) for note in agent.notes]
        agent.in_flight = False
    agent.queue.remove(request)
    request.result, request.phase, request.round = event, "over", []
    request.attachments = ()
    if agent.subagent_of:
        if not session.keep_memory:
            agent.memory, agent.seen = Memory(), {}
    elif request.parent:
        request.parent.outstanding -= 1
        if not agent.profile.branch:
            request.parent.below |= request.files | request.below
    elif request.line and event.status == "done":
        lines.spend(session, request.line)


def charge(agent: Agent, usage: Usage) -> None:
    """Cost adds up along what brought the request. A line's asker pays for its peer."""
    request = agent.queue[0]
    request.spent += usage
    while request.parent:
        request = request.parent
        request.spent += usage
    if agent.subagent_of and agent.parent:
        agent.usage += usage
        agent = agent.parent
    if not request.line:
        agent.usage += usage
