"""Who brought whom. Every agent but the first has one parent, for ever."""

from msgspec.structs import replace

from events.kinds import AgentOpened, DelegationSpawned, FolderMoved
from projections.state import names
from projections.state.session import Agent, Session


def opened(session: Session, event: AgentOpened) -> None:
    session.project = event.project
    _add(session, event, None).generated |= event.generated


def spawned(session: Session, event: DelegationSpawned) -> None:
    parent = session.agents[event.parent]
    agent = _add(session, event, parent)
    if event.subagent:
        agent.subagent_of = event.call
        parent.subagents += 1
        parent.calls[event.call].subagent = agent.name
    else:
        parent.colleagues.append(agent)
        parent.queue[0].origin.colleagues += 1


def moved(session: Session, event: FolderMoved) -> None:
    if session.project == event.old:
        session.project = event.new
    for agent in session.agents.values():
        folder = agent.profile.folder
        if event.old in (folder, folder.rpartition("/")[0]):
            folder = event.new + folder.removeprefix(event.old)
            agent.profile = replace(agent.profile, folder=folder)
            agent.prepared = False  # a worktree that is made anew lacks what its set-up installed


def _add(session: Session, event: AgentOpened | DelegationSpawned, parent: Agent | None) -> Agent:
    agent = Agent(event.agent, event.profile, event.at, parent, updated_at=event.at)
    agent.instructions = event.profile.prompt.instructions
    agent.generated = names.is_made_up(agent.name, given_too=parent is not None)
    session.agents[agent.name] = agent
    return agent
