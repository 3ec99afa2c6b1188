"""The routes of diff, undo and fork."""

from msgspec.structs import replace

from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput
from orchestrator.history import fork, undoing
from orchestrator.history.diff import diff
from orchestrator.history.scope import scope_of
from orchestrator.history.undoing import past_of
from orchestrator.intake import lookup
from projections.wire import routes
from projections.wire.history import Diff, Fork, Forked, Review, Undo, Undone, UndoPlan
from tools.files.secrets import mask, secret_values
from tools.git.run import off_loop

handlers = Handlers()


@handlers.serve(routes.DIFF)
async def diff_request(engine: Engine, review: Review) -> Diff:
    session, agent = await lookup.agent_at(engine, review.folder, review.agent)
    past = await past_of(engine, session, review.at)
    if agent.name not in past.session.agents:
        raise BadInput(f"{agent.name} was opened after event {review.at}.")
    scope = await off_loop(scope_of, past, agent.name, review)
    found = await off_loop(diff, scope, stat=review.stat)
    return replace(found, patch=await off_loop(mask, found.patch, secret_values(review.env)))


@handlers.serve(routes.UNDO_PLAN)
async def plan_undo(engine: Engine, order: Undo) -> UndoPlan:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    return await undoing.preview(engine, session, agent, order)


@handlers.serve(routes.UNDO)
async def undo_request(engine: Engine, order: Undo) -> Undone:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    return await undoing.carry_out(engine, session, agent, order)


@handlers.serve(routes.FORK)
async def fork_session(engine: Engine, order: Fork) -> Forked:
    session = await lookup.session_named(engine, order.session, order.folder)
    return await fork.fork(engine, await past_of(engine, session), order)
