"""Who may say what to whom: nobody commands an agent that they did not bring."""

from msgspec.structs import replace

from events import kinds as e
from orchestrator.errors import BadInput, Refused, not_working
from orchestrator.rules import limits, words
from orchestrator.rules.loop import Events, settle, stop
from projections.state.requests import mode_of, open_under
from projections.state.session import Agent, Session


def spawn(session: Session, event: e.DelegationSpawned) -> Events:
    parent = _working(session.agents[event.parent])
    if event.agent in session.agents:
        raise Refused(f"The name {event.agent} is taken.")
    if problem := limits.opening_problem(parent, 1):
        raise Refused(problem)
    yield event


def receive(session: Session, agent: Agent, event: e.RequestReceived) -> Events:
    if problem := limits.task_problem(event.text):
        raise BadInput(problem)
    if agent.profile.attached and not event.attaches:
        raise BadInput(f"{agent.name} is a program that the user runs: it takes tasks only there.")
    if event.compacts and not (agent.native and agent.memory.turn_starts()):
        raise BadInput(f"{agent.name} has no conversation that orq can summarise.")
    _check_attachments(agent, event)
    if event.sender:
        _check_own(_working(session.agents[event.sender]), agent)
    if bool(event.sender) == bool(event.terms):
        raise Refused("A colleague's task runs on its parent's terms, and the user's on its own.")
    if len(agent.queue) >= limits.MAX_QUEUED_REQUESTS:
        raise Refused(f"{agent.name} already has {len(agent.queue)} requests queued. Send later.")
    yield replace(event, request=len(session.requests) + 1)
    if agent.dismissed:
        yield e.AgentRecalled(agent=agent.name)


def note(session: Session, agent: Agent, event: e.NoteAdded) -> Events:
    if problem := limits.task_problem(event.text):
        raise BadInput(problem)
    if event.sender and session.agents[event.sender].parent is not agent:
        raise Refused(f"Only {agent.name}'s own colleagues may leave it a note.")
    if len(agent.notes) >= limits.MAX_PENDING_NOTES:
        raise Refused(f"{agent.name} already has {len(agent.notes)} notes to read.")
    if event.steer and (not agent.request or agent.request.stop):
        raise not_working(agent.name)
    _check_attachments(agent, event)
    yield event
    if event.steer:
        yield from settle(session, agent.queue[0])


def change_mode(session: Session, event: e.ModeChanged) -> Events:
    """A question that is open stays open: only an answer settles it."""
    origin = session.requests[event.request]
    if origin.parent or origin.line:
        raise Refused("Only a request of your own has a mode to change.")
    if origin.result or mode_of(origin.terms) == event.mode:
        return
    was_planning = origin.terms.plan
    yield event
    if origin.terms.plan != was_planning:
        text = words.PLANNING_OVER if was_planning else words.PLANNING
        for request in open_under(session, origin):
            if request.phase in ("thinking", "calling") and not request.compacts:
                yield e.NoteAdded(text, agent=request.agent)


def _check_attachments(agent: Agent, event: e.RequestReceived | e.NoteAdded) -> None:
    if not agent.native and any(attachment.image for attachment in event.attachments):
        raise BadInput(f"{agent.name} is an outside program, to which orq passes only text.")


def dismiss(session: Session, agent: Agent, event: e.AgentDismissed) -> Events:
    if agent.dismissed:
        raise Refused(f"{agent.name} is already dismissed.")
    if event.by:
        _check_own(_working(session.agents[event.by]), agent)
        for member in agent.tree:
            if any(not request.parent for request in member.queue):
                raise Refused(f"{member.name} is serving the user, so {agent.name} must stay.")
    for member in agent.tree:
        if not member.dismissed:
            yield event if member is agent else e.AgentDismissed(event.by, agent=member.name)
        for request in member.queue[::-1]:
            yield from stop(session, request, "cancelled", f"{member.name} was dismissed.")


def _working(agent: Agent) -> Agent:
    request = agent.request
    if not request or request.phase == "queued" or request.stop:
        raise not_working(agent.name)
    return agent


def _check_own(parent: Agent, agent: Agent) -> None:
    if agent.parent is not parent or agent.subagent_of:
        raise Refused(stranger(parent, agent.name))


def stranger(agent: Agent, name: str) -> str:
    own = ", ".join(colleague.name for colleague in agent.colleagues) or "none"
    parent = f" You may leave a note for your parent, {agent.parent.name}." if agent.parent else ""
    return (
        f"{name} is not a colleague that you opened (yours: {own}).{parent} "
        "Any other agent of this project you can only read, with mirar."
    )
