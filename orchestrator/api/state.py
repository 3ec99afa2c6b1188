"""The routes that look after the state folder."""

from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.history.undoing import store_turn
from orchestrator.history.upkeep import moves
from orchestrator.history.upkeep.collect import collect
from orchestrator.intake import lookup, send
from projections.wire import routes
from projections.wire.history import Collect, Collected, Relocate, Relocated
from tools.git.run import off_loop

handlers = Handlers()


@handlers.serve(routes.COLLECT, flush=False)
async def collect_garbage(engine: Engine, order: Collect) -> Collected:
    """It writes no event, so it also works while a full disk holds up the log."""

    def is_active(id: str) -> bool:
        session = engine.loaded.get(id)
        return session is not None and (session.busy or bool(engine.log.problem))

    async with store_turn:
        if not engine.log.problem:
            await engine.log.flushed()
        return await off_loop(collect, engine.home, engine.reader, order, is_active)


@handlers.serve(routes.RELOCATE)
async def relocate(engine: Engine, order: Relocate) -> Relocated:
    here, _ = await lookup.locate(engine, order.folder)
    await send.sender_in(engine, here.path, order.env, order.settings)  # refuses a home folder
    return await moves.relocate(engine, here, order.old)
