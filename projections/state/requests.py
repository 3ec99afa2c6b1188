"""Requests and rounds: each request has one result, and a round counts those still to come."""

from msgspec.structs import replace

from events.kinds import NoteAdded, RequestReceived, RequestStarted, ResultReturned
from events.values import Usage
from projections.state import lines
from projections.state.messages import Memory, user_message
from projections.state.session import Agent, Request, Session


def received(session: Session, agent: Agent, event: RequestReceived) -> None:
    if event.terms:
        request = Request(event.request, agent.name, event.text, event.terms, event.seq)
        request.check = event.terms.check
    else:
        parent = session.agents[event.sender].queue[0]
        request = Request(event.request, agent.name, event.text, parent.terms, event.seq, parent)
        request.check = agent.profile.check
        if not agent.subagent_of:
            parent.round.append(request)
            parent.outstanding += 1
    if event.key:
        session.keys[event.key] = request.id
    if event.line:
        request.line = event.line
        lines.record(session, event.line)
    session.requests[request.id] = agent.latest = request
    agent.queue.append(request)


def noted(session: Session, agent: Agent, event: NoteAdded) -> None:
    agent.notes.append(event)
    if event.key:
        session.keys[event.key] = agent.queue[0].id


def started(agent: Agent, event: RequestStarted) -> None:
    request = agent.queue[0]
    request.started_at = event.at
    if event.instructions:
        agent.instructions, agent.update = event.instructions, event.update
    news = situation_text(event.situation, changed=bool(agent.situation))
    agent.situation |= event.situation
    told(agent, event.update, news, request.text)


def situation_text(topics: dict[str, str], *, changed: bool = False) -> str:
    """These words enter the messages with no event to hold them: they are the log's format."""
    lines = [line for line in topics.values() if line]
    if not lines:
        return ""
    if changed:
        lines.insert(0, "Changed since your last request:")
    return "\n".join(["<context>", *lines, "</context>"])


def told(agent: Agent, *texts: str) -> None:
    """Whatever the agent reads next brings the notes that waited for it."""
    agent.memory.add(user_message([*(note.text for note in agent.notes), *texts]))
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
