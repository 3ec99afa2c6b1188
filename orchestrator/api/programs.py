"""What `orq mcp` asks of the daemon. Who calls is known from the token alone."""

import msgspec
from aiohttp import web

from orchestrator.api.http import body_of, committed, engine_of, json
from orchestrator.errors import Refused
from orchestrator.intake import profiles
from projections.wire.api import Attach, Attached, Offer, Relay

routes = web.RouteTableDef()
# Each route imports the rest itself, so that a daemon with no outside program never loads it.


@routes.get("/programs/tools")
async def tools(request: web.Request) -> web.Response:
    from orchestrator.programs import attached, passes

    engine = engine_of(request)
    if token := request.query.get("token"):
        prompt = passes.Passes.of(engine).check(token).agent.profile.prompt
        return json(Offer(msgspec.json.decode(await engine.prompt(prompt.body))["tools"]))
    return json(Offer([*profiles.team_definitions(), attached.WAIT_TOOL]))


@routes.post("/programs/attach")
async def attach(request: web.Request) -> web.Response:
    from orchestrator.programs import attached

    held = await attached.attach(engine_of(request), await body_of(request, Attach))
    return await committed(request, Attached(held.agent.name, held.token))


@routes.get("/programs/presence")
async def presence(request: web.Request) -> web.Response:
    """Never answers. The client is there for as long as it keeps the connection."""
    from orchestrator.programs.passes import Passes

    passes = Passes.of(engine_of(request))
    held = passes.check(request.query.get("token", ""))
    if held.present or not held.agent.profile.attached:
        raise Refused(f"{held.agent.name} is already present.")
    held.present = True
    try:
        await held.revoked.wait()
    finally:
        passes.revoke(held)
    return json({})


@routes.post("/programs/call")
async def call(request: web.Request) -> web.Response:
    from orchestrator.programs import attached, passes, relay

    engine, order = engine_of(request), await body_of(request, Relay)
    held = passes.Passes.of(engine).check(order.token)
    if held.agent.profile.attached and order.name == attached.WAIT_TOOL["name"]:
        return await committed(request, await attached.wait(engine, held, order.seconds))
    answer = await relay.call_tool(engine, held, order)
    if held.agent.profile.attached and order.name in ("abrir", "decir"):
        answer.text = answer.text.replace("End your turn to wait", "Call esperar to wait")
    return await committed(request, answer)
