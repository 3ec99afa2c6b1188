"""`orq login` and `orq logout`. A client sees an address to open, and never a token."""

import asyncio
from typing import TYPE_CHECKING, Any

from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput, Refused, Unknown
from orchestrator.intake import lookup, profiles
from orchestrator.intake.send import sender_in
from orchestrator.settings.schema import McpServer
from projections.wire import routes
from projections.wire.api import Done
from projections.wire.logins import LoginStarted, ServerAct

if TYPE_CHECKING:
    from orchestrator.mcp.oauth import Login

handlers = Handlers()


class Logins:
    def __init__(self, engine: Engine) -> None:
        self.latest: dict[str, Login] = {}  # by the server's address

    async def close(self) -> None:
        for login in self.latest.values():
            login.task.cancel()


@handlers.serve(routes.LOGIN, flush=False)
async def start(engine: Engine, act: ServerAct) -> LoginStarted:
    server = await _server(engine, act)
    from orchestrator.mcp.oauth import Login

    logins = engine.service(Logins).latest
    if earlier := logins.get(server.url):  # it may hold the port
        earlier.task.cancel()
        await asyncio.wait([earlier.task])
    login = logins[server.url] = Login(engine.home.logins, server, act.env)
    login.task.add_done_callback(lambda _: profiles.mcp_servers(engine).reconnect(server.url))
    either: list[asyncio.Future[Any]] = [login.address, login.task]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not login.address.done():
        await _outcome(login)
    return LoginStarted(server.url, login.address.result())


@handlers.serve(routes.AWAIT_LOGIN, flush=False)
async def wait(engine: Engine, act: ServerAct) -> Done:
    server = await _server(engine, act)
    login = engine.service(Logins).latest.get(server.url)
    if not login:
        raise Refused(f"No login to {act.server} is under way. Start it again.")
    await _outcome(login)
    return Done(f"Logged in to {act.server}. New agents get its tools; `orq clear` renews others.")


@handlers.serve(routes.LOGOUT, flush=False)
async def logout(engine: Engine, act: ServerAct) -> Done:
    server = await _server(engine, act)
    from orchestrator.mcp.oauth import log_out

    revoked = await log_out(engine.home.logins, server, act.env)
    profiles.mcp_servers(engine).reconnect(server.url)
    if revoked is None:
        return Done(f"You are not logged in to {act.server}.")
    fate = "and revoked" if revoked else "but the server did not revoke them"
    return Done(f"Logged out of {act.server}. The tokens are deleted, {fate}.")


async def _outcome(login: "Login") -> None:
    await asyncio.wait([login.task])  # a client that leaves does not end it
    if login.task.cancelled():
        raise Refused("Another login to this server took this one's place.")
    login.task.result()


async def _server(engine: Engine, act: ServerAct) -> McpServer:
    from orchestrator.mcp.tools import MISSING_EXTRA, load_sdk

    project = await asyncio.to_thread(lookup.project_at, act.folder)
    setup = (await sender_in(engine, project, act.env, act.settings)).setup
    server = setup.servers.get(act.server)
    if not server:
        known = f"There are: {', '.join(setup.servers)}." if setup.servers else "None is set up."
        raise Unknown(" ".join([f"There is no MCP server {act.server!r}.", known, *setup.warnings]))
    if not server.may_log_in:
        why = "has an Authorization header" if server.url else "is a local program"
        raise BadInput(f"{act.server} {why}, so it takes no login.")
    if not await load_sdk():
        raise Refused(MISSING_EXTRA)
    return server
