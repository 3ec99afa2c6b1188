"""What the daemon adds to a command: an audience, and a check's network."""

from events.codec import encode
from events.kinds import WorkerAwaited
from events.rule import NETWORK, allows
from events.values import Need
from orchestrator.engine.engine import Work
from projections.state.calls import arguments
from projections.state.session import Call
from tools.jobs.audience import Audience


def audience_of(work: Work, call: Call) -> Audience:
    engine, session, agent = work.engine, work.session, work.agent

    def waiting(why: str) -> None:
        engine.submit(session, WorkerAwaited(why, agent=agent.name), sync=False)

    if work.resumed and agent.held_up and not agent.profile.remote:
        waiting("")  # the queue ended with the daemon that held it
    return Audience(
        waiting,
        is_watched=lambda: bool(engine.feed.watching(session)),
        lines=lambda text: engine.feed.output(session, agent.name, call.id, text),
    )


def input_of(work: Work, call: Call) -> bytes:
    """A check has the network if a rule allows it that."""
    if call.by != "check":
        return call.input
    terms, given = work.agent.queue[0].terms, arguments(call)
    need = Need(NETWORK, "run", given["comando"], guard="network")
    if not any(allows(rule, need, terms.path_tools) for rule in terms.allow):
        return call.input
    return encode(given | {"red": True})
