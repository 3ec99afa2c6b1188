"""What the daemon adds to a command: an audience, and a check's network."""

from events.codec import encode
from events.kinds import WorkerAwaited
from events.rule import NETWORK, allows
from events.values import Need
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Work
from projections.state.calls import arguments
from projections.state.session import Call
from tools.jobs.audience import Audience


def audience_of(work: Work, call: Call) -> Audience:
    engine, session, agent = work.engine, work.session, work.agent

    def waiting(why: str) -> None:
        engine.submit(session, WorkerAwaited(why, agent=agent.name), sync=False)

    return Audience(
        waiting,
        is_watched=lambda: bool(engine.feed.watching(session)),
        lines=lambda text: engine.feed.output(session, agent.name, call.id, text),
    )


def input_of(work: Work, call: Call) -> bytes:
    """A check has the network if a rule allows it that, unless its agent runs a server."""
    if call.by != "check":
        return call.input
    terms, given = work.agent.queue[0].terms, arguments(call)
    need = Need(NETWORK, "run", given["comando"], guard="network")
    if not any(allows(rule, need, terms.path_tools) for rule in terms.allow):
        return call.input
    running = backgrounds(work.engine).running(work.session, work.agent.name)
    if any(one.about.own_network and one.ports() for one in running):
        return call.input
    return encode(given | {"red": True})
