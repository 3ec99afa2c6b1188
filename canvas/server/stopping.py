"""Ending agents' work, and taking that back."""

from base64 import b64decode

from msgspec import Struct

from cli.client.api import Client
from cli.errors import Failure
from events.kinds import AgentDismissed, RequestReceived
from events.values import Terms
from projections.state.requests import mode_of
from projections.wire import routes
from projections.wire.api import BUSY, OPEN, AgentView, Upload
from projections.wire.queries import LatestEventsQuery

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
    if agent.state not in BUSY or not agent.request:
        return []
    numbers = [agent.request]
    if agent.queued:
        own = [each for each in client.report(agent.session).requests if each.agent == agent.name]
        numbers = [each.request for each in own if each.status in OPEN]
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
        _send_again(client, each)


def _send_again(client: Client, request: Request) -> None:
    """With its attachments, models, attempts, check, rules and limits, in its first mode."""
    seq = client.request(request.session, request.request).seq
    query = LatestEventsQuery(session=request.session, last=1, before=seq + 1)
    (first,) = client.ask(routes.LATEST_EVENTS, query)
    assert isinstance(first, RequestReceived)
    uploads = [
        Upload(each.name, b64decode(each.image.data) if each.image else each.text.encode())
        for each in first.attachments
        if not each.command  # the text's `/NAME` makes it anew
    ]
    models = [model.alias or model.name for model in first.tries]
    if first.terms and set(first.tries) == {first.terms.model}:
        models = []  # none was named, and an outside program may have none
    client.send(
        first.text,
        request.agent,
        _settings_of(first.terms) if first.terms else None,
        key=f"again-{request.session}-{request.request}",
        attachments=uploads,
        mode=mode_of(first.terms) if first.terms else None,
        compact=first.compacts,
        tries=len(first.tries),
        models=models,
    )


def _settings_of(terms: Terms) -> dict[str, object]:
    settings = {
        "model.name": terms.model.alias or terms.model.name,
        "model.effort": terms.model.effort,
        "check": terms.check,
        "allow": terms.allow,
        "deny": terms.deny,
        "unattended": terms.unattended,
        "max_turns": terms.max_turns,
        "max_tokens": terms.max_tokens,
        "timeout": terms.timeout,
        "budget": terms.budget if terms.budget_set else None,
    }
    return {key: value for key, value in settings.items() if value}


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
    query = LatestEventsQuery(
        session=agent.session, agent=agent.name, last=EVENTS_AROUND_A_DISMISSAL
    )
    events = client.ask(routes.LATEST_EVENTS, query)
    return max((event.seq for event in events if isinstance(event, AgentDismissed)), default=0)
