"""What `orq mcp` asks of the daemon. Who calls is known from the token alone."""

import msgspec

from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused
from orchestrator.intake import profiles
from projections.wire import routes
from projections.wire.programs import Absent, Attach, Attached, Offer, Relay, Relayed
from projections.wire.queries import TokenQuery

handlers = Handlers()
# Each route imports the rest itself, so that a daemon with no outside program never loads it.


@handlers.serve(routes.PROGRAM_TOOLS)
async def tools(engine: Engine, query: TokenQuery) -> Offer:
    from orchestrator.programs import attached, passes

    if query.token:
        prompt = engine.service(passes.Passes).check(query.token).agent.profile.prompt
        return Offer(msgspec.json.decode(await engine.prompt(prompt.body))["tools"])
    return Offer([*profiles.team_definitions(engine), attached.WAIT_TOOL])


@handlers.serve(routes.ATTACH)
async def attach(engine: Engine, order: Attach) -> Attached:
    from orchestrator.programs import attached

    held = await attached.attach(engine, order)
    return Attached(held.agent.name, held.token)


@handlers.serve(routes.PRESENCE)
async def presence(engine: Engine, query: TokenQuery) -> Absent:
    """Never answers. The client is there for as long as it keeps the connection."""
    from orchestrator.programs.passes import Passes

    passes = engine.service(Passes)
    held = passes.check(query.token)
    if held.present or not held.agent.profile.attached:
        raise Refused(f"{held.agent.name} is already present.")
    held.present = True
    try:
        await held.revoked.wait()
    finally:
        passes.revoke(held)
    return Absent()


@handlers.serve(routes.RELAY)
async def call(engine: Engine, order: Relay) -> Relayed:
    from orchestrator.programs import attached, passes, relay

    held = engine.service(passes.Passes).check(order.token)
    if held.agent.profile.attached and order.name == attached.WAIT_TOOL["name"]:
        return await attached.wait(engine, held, order.seconds)
    return await relay.call_tool(engine, held, order)
