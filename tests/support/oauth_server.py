"""An MCP server with its own login service, both the SDK's. It lets everyone in at once."""

import secrets
import socket
import threading
import time

import uvicorn
from harness import until
from mcp.server import MCPServer
from mcp.server.auth import provider as p
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken


class OAuthServer:
    def __init__(self, registers=True):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.refreshes = [], 0
        listener = socket.create_server(("127.0.0.1", 0))
        self.issuer = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"{self.issuer}/mcp"
        settings = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("vault", auth_server_provider=self, auth=settings, log_level="ERROR")
        server.add_tool(lambda: f"You hold {get_access_token().token}", name="who")
        config = uvicorn.Config(
            server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=0.1
        )
        self.http = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.http.run, args=[[listener]], daemon=True)
        self.thread.start()
        until(lambda: self.http.started)

    def close(self):
        self.http.should_exit = True
        self.thread.join()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex(8)
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = p.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **fields
        )
        return p.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        del self.refresh[token.token]
        return self.issue(client)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, client):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.issued += [access, refresh]
        self.access[access] = p.AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = p.RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
