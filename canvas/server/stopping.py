"""Ending agents' work, and taking that back."""

from msgspec import Struct

from cli.client.api import Client
from cli.errors import Failure
from events.kinds import AgentDismissed, Event
from projections.wire.api import AgentView

RESTING = ("idle", "dismissed", "damaged")
EVENTS_AROUND_A_DISMISSAL = 200


class Request(Struct):
    agent: str
    session: str
    request: int


class Ended(Struct):
    """All that it takes to put things back."""

    stopped: list[str] = []
    dismissed: list[str] = []
    requests: list[Request] = []  # the user's own; a lead gives out the others again


def _teams(agents: list[AgentView], names: list[str]) -> list[AgentView]:
    """Those named, or everyone, and all that they opened. A lead comes before its team."""
    if unknown := set(names) - {agent.name for agent in agents}:
        raise Failure(f"There is no agent {', '.join(sorted(unknown))} here.")
    found = [a for a in agents if a.name in names] if names else [a for a in agents if not a.parent]
    for lead in found:
        found += [agent for agent in agents if agent.parent == lead.name and agent not in found]
    return found


def _open_requests(client: Client, agent: AgentView) -> list[Request]:
    """The last comes first, so that none starts when the one before it is stopped."""
    if agent.state in RESTING or not agent.request:
        return []
    numbers = [agent.request]
    if agent.queued:
        own = [each for each in client.report(agent.session).requests if each.agent == agent.name]
        numbers = [each.request for each in own if each.status in ("accepted", "waiting")]
    return [Request(agent.name, agent.session, n) for n in sorted(numbers, reverse=True)]


def stop(client: Client, names: list[str]) -> Ended:
    """Stops what these agents run and what they have queued. With no names, every agent."""
    agents = client.agents(folder=client.folder, all=True)
    chosen = [agent for agent in _teams(agents, names) if not names or agent.name in names]
    requests, failures = list[Request](), list[str]()
    for agent in chosen:
        try:
            for each in _open_requests(client, agent):
                client.act("cancel", each.agent, each.request)
                requests.append(each)
        except Failure as failure:  # the others must still stop
            failures.append(f"{agent.name} was not stopped: {failure}")
    if failures:
        raise Failure(" ".join(failures))
    stopped = list(dict.fromkeys(each.agent for each in requests))
    return Ended(stopped=stopped, requests=_users_own(client, requests))


def dismiss(client: Client, names: list[str]) -> Ended:
    agents = client.agents(folder=client.folder, all=True)
    leaving = [agent for agent in _teams(agents, names) if agent.state != "dismissed"]
    requests = [each for agent in leaving for each in _open_requests(client, agent)]
    gone = [agent.name for agent in leaving]
    for agent in leaving:
        if agent.parent not in gone:
            client.act("dismiss", agent.name)
    return Ended(dismissed=gone, requests=_users_own(client, requests))


def _users_own(client: Client, requests: list[Request]) -> list[Request]:
    own = [each for each in requests if not client.request(each.session, each.request).sender]
    return sorted(own, key=lambda each: each.request)


def take_back(client: Client, ended: Ended) -> None:
    """Recalls those dismissed, and sends again the requests that were cut short."""
    for name in ended.dismissed:
        client.act("recall", name)
    for each in ended.requests:
        task = client.request(each.session, each.request).task
        client.send(task, each.agent, key=f"again-{each.session}-{each.request}")


def recall(client: Client, name: str) -> None:
    """Brings back an agent, and those who left because it did."""
    lead, *team = _teams(client.agents(folder=client.folder, all=True), [name])
    left_with_it = []
    if team and lead.state == "dismissed":
        since = _dismissed_at(client, lead)
        gone = [member for member in team if member.state == "dismissed"]
        left_with_it = [member.name for member in gone if _dismissed_at(client, member) > since]
    take_back(client, Ended(dismissed=[name, *left_with_it]))


def _dismissed_at(client: Client, agent: AgentView) -> int:
    path = f"/sessions/{agent.session}/events"
    events = client.get(path, list[Event], agent=agent.name, last=EVENTS_AROUND_A_DISMISSAL)
    return max((event.seq for event in events if isinstance(event, AgentDismissed)), default=0)
