"""Logins to MCP servers, through the SDK. Tokens stay in a folder that only the daemon reads."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from orchestrator.errors import BadInput, Refused
from orchestrator.mcp.web import http_client
from orchestrator.settings.schema import McpServer

USER = "local"


async def saved_login(store: Path, server: McpServer, env: Mapping[str, str]) -> UserAuth | None:
    if not server.may_log_in or not store.exists():
        return None
    try:
        tokens = await _auth(store, server, env).get_tokens()
    except (OAuthError, ValueError):  # such as an address that no token may be sent to
        return None
    return _auth(store, server, env, tokens.authorization_server.issuer) if tokens else None


async def token_values(auth: UserAuth | None) -> set[str]:
    tokens = await auth.get_tokens() if auth else None
    return set(filter(None, (tokens.access_token, tokens.refresh_token))) if tokens else set()


class Login:
    """One visit to the browser. `address` is where the user starts it."""

    def __init__(self, store: Path, server: McpServer, env: Mapping[str, str]) -> None:
        self.address: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run(store, server, env))

    async def _run(self, store: Path, server: McpServer, env: Mapping[str, str]) -> None:
        async def show(address: str) -> None:
            self.address.set_result(address)

        with _explained():
            issuer = server.oauth.issuer
            if server.oauth.client_id and not issuer:
                issuer = (await _auth(store, server, env).discover()).authorization_server.issuer
            await authorize_in_browser(_auth(store, server, env, issuer), open_url=show)


async def log_out(store: Path, server: McpServer, env: Mapping[str, str]) -> bool | None:
    """Whether the server revoked the tokens too. None: there were none."""
    with _explained():
        auth = await saved_login(store, server, env)
        return await auth.delete_tokens() if auth else None


def _auth(store: Path, server: McpServer, env: Mapping[str, str], issuer: str = "") -> UserAuth:
    given, client = server.oauth, None
    if given.client_id and issuer:
        client = RegisteredClient(
            issuer=given.issuer or issuer,
            client_id=given.client_id,
            client_secret=given.client_secret or None,
        )
    redirect = None
    if client:  # the address that its owner registered
        redirect = f"http://localhost:{given.callback_port}/callback"
    elif given.callback_port:
        redirect = f"http://127.0.0.1:{given.callback_port}/{{issuer_hash}}/callback"
    settings = ServerSettings(
        client=client,
        scopes=given.scopes or None,
        redirect_uri=redirect,
        allow_fixed_redirect_uri=bool(client),
    )
    app = OAuthApp(
        "orq",
        store=FileOAuthStore(store, encryption_key=None),
        server_settings={server.url: settings},
        http_client_factory=partial(http_client, env),
    )
    return app.auth(server.url, user_id=USER)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise BadInput(
            f"{error.issuer} takes only registered clients. Register one whose redirect address is "
            "http://localhost:PORT/callback, and set the server's oauth.client_id and "
            "oauth.callback_port."
        ) from error
    except (OAuthError, ValueError, OSError) as error:
        raise Refused(f"The login failed: {error}") from error
