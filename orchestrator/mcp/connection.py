"""One connection to an MCP server, owned by one task. All that the server sends is bounded."""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import SessionMessage

from events.version import VERSION
from orchestrator.mcp import oauth
from orchestrator.mcp.leniency import lenient
from orchestrator.mcp.web import http_client
from orchestrator.settings.schema import McpServer
from tools.jobs.process import end_group, start_group
from tools.tool import ToolError

MAX_MESSAGE_BYTES = 16_000_000
MAX_TOOLS = 5_000
MAX_STDERR_BYTES = 1_000
IDLE_SECONDS = 1_800
EXIT_SECONDS = 1
CHATTER_PAUSE_SECONDS = 0.001
UNKNOWN = "Whether the call took effect is unknown: check before you repeat it."


class SessionLost(ToolError):
    """The server has forgotten this connection, so it refused the call without running it."""


class Connection:
    """`ready` is set once `tools` is known, or `ended` says why it never will be.

    It opens with `initialize`, unless it is to `discover`: older servers die of anything else.
    """

    def __init__(
        self,
        name: str,
        server: McpServer,
        folder: str,
        env: Mapping[str, str],
        logins: Path,
        discover: bool,
    ) -> None:
        self.server, self.folder, self.env, self.discover = server, folder, env, discover
        self._logins = logins
        self._log_in = f"it needs a login. The user can run: orq login {shlex.quote(name)}"
        self._auth: UserAuth | None = None
        self.tokens: set[str] = set()  # all that the login has had
        self.instructions = ""
        self._tools_changed = False
        self.refused = False  # it answered the handshake with an error
        self.tools: list[types.Tool] = []
        self.ready = asyncio.Event()
        self.ended = ""
        self._closing = asyncio.Event()
        self._client: Client | None = None
        self._stderr = b""  # a program's
        self._http_error: httpx2.Response | None = None  # the last answer, if it was one
        self._calls = 0
        self._suspect = False
        self._timer = asyncio.get_running_loop().call_later(
            server.start_seconds, self.close, f"it was not ready in {server.start_seconds:g} s"
        )
        self.task = asyncio.create_task(self._own())

    def touch(self) -> None:
        self._timer.cancel()
        seconds = IDLE_SECONDS + self.server.start_seconds + self.server.call_seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self.end, "it was idle")

    def close(self, why: str) -> None:
        if not self.ready.is_set():
            self.task.cancel()
        self.end(why)

    def end(self, why: str) -> None:
        self.ended = self.ended or self._explained(why)
        self._timer.cancel()
        self._closing.set()
        self.ready.set()

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is None or self.ended:
            raise ToolError(f"The MCP server is not connected: {self.ended}")
        self._calls += 1
        try:
            async with asyncio.timeout(self.server.call_seconds):
                return await self._client.call_tool(name, arguments)
        except TimeoutError as error:
            self._suspect = True
            raise ToolError(f"No answer in {self.server.call_seconds:g} s. {UNKNOWN}") from error
        except SessionNotFoundError as error:
            self.end("it lost the session")
            raise SessionLost(f"The call did not run: {self.ended}.") from error
        except OAuthError as error:
            why = self._log_in if isinstance(error, AuthorizationRequiredError) else _cause(error)
            raise ToolError(f"The server refused the call: {why}") from error
        except Exception as error:
            if getattr(error, "code", 0) == types.INVALID_PARAMS:
                raise ToolError(_cause(error)) from error
            self._suspect |= bool(self.server.url)  # it may have restarted, and lost this session
            why = self.ended or self._explained(_cause(error))
            raise ToolError(f"The server failed: {why}. {UNKNOWN}") from error
        finally:
            self._calls -= 1
            if self._suspect and not self._calls:  # other agents' calls finish first
                self.end("it stopped answering")

    async def current_tools(self) -> list[types.Tool]:
        """The same list, until the server says that it has changed."""
        if self._tools_changed and self._client:
            self._tools_changed = False
            with suppress(Exception):  # then the old list stands, and calls say what is wrong
                async with asyncio.timeout(self.server.start_seconds):
                    self.tools = await _list(self._client)
        return self.tools

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed = True

    def _explained(self, why: str) -> str:
        said = self._stderr.decode(errors="replace").strip()
        if self._http_error:
            said = f"HTTP {self._http_error.status_code} {self._http_error.reason_phrase}".strip()
        return f"{why}. It said: {said}" if said else why

    async def _own(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client = await stack.enter_async_context(await self._client_in(stack))
                self.instructions = self._client.instructions or ""
                self.tools = await _list(self._client)
                self.touch()
                self.ready.set()
                await self._closing.wait()
        except Exception as error:
            self.refused = not self._client and _is_refusal(_first(error))
            needs_login = isinstance(_first(error), AuthorizationRequiredError)
            status = self._http_error and self._http_error.status_code
            if needs_login or (self.server.may_log_in and status == HTTPStatus.UNAUTHORIZED):
                self.refused, self._http_error = False, None
                self.end(self._log_in)
            self.end(_cause(error))
        finally:
            self.end("it was closed")

    async def _client_in(self, stack: AsyncExitStack) -> Client:
        server = self.server
        if server.command:
            transport = self._stdio()
        else:
            self._auth = await oauth.saved_login(self._logins, server, self.env)
            read_seconds = IDLE_SECONDS if server.type == "sse" else None
            http = await asyncio.to_thread(
                http_client,
                self.env,
                headers=server.headers,
                auth=self._auth,
                timeout=httpx2.Timeout(server.start_seconds, read=read_seconds),
                event_hooks={"response": [self._watch]},
            )
            if server.type == "sse":
                transport = sse_client(
                    server.url,
                    httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
                    max_sse_event_size=MAX_MESSAGE_BYTES,
                )
            else:
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    server.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES
                )
        return Client(
            transport,
            mode="auto" if self.discover else "legacy",
            client_info=types.Implementation(name="orq", version=VERSION),
            validate_tool_results=False,
            cache=None,
            middleware=[lenient],
            message_handler=self._notice,
        )

    async def _watch(self, response: httpx2.Response) -> None:
        """The SDK neither bounds a reply nor tells its status."""
        self.tokens |= await oauth.token_values(self._auth)
        is_post = response.request.method == "POST"
        if is_post or self.server.type == "sse":
            self._http_error = response if response.is_error else None
        if is_post:
            response.stream = _BoundedBody(response.stream)

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """The SDK's own transport buffers a line of any length, and logs each that is not JSON."""
        pipe = asyncio.subprocess.PIPE
        folder = os.path.join(self.folder, self.server.cwd)
        if not os.path.isdir(folder):
            raise ToolError(f"there is no folder {folder}")
        try:
            process = await start_group(
                [self.server.command, *self.server.args],
                folder,
                {**self.env, **self.server.env},
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=MAX_MESSAGE_BYTES,
            )
        except OSError as error:
            raise ToolError(f"{self.server.command} cannot start: {error.strerror}") from error
        to_client, received = anyio.create_memory_object_stream[SessionMessage]()
        to_send, from_client = anyio.create_memory_object_stream[SessionMessage]()
        errors = asyncio.create_task(self._keep_stderr(process.stderr))
        reader = asyncio.create_task(self._receive(process.stdout, to_client, errors))
        writer = asyncio.create_task(_send(from_client, process.stdin))
        try:
            yield received, to_send
        finally:
            for task in (reader, writer):  # so its input closes, and its exit is no news
                task.cancel()
            with anyio.CancelScope(shield=True):
                await _stop(process, errors)

    async def _receive(self, stdout: Any, to_client: Any, errors: asyncio.Task[None]) -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            try:
                while line := await stdout.readline():
                    message = None
                    with suppress(ValueError):
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                    if message is not None:
                        await to_client.send(SessionMessage(message))
                    await asyncio.sleep(CHATTER_PAUSE_SECONDS)
            except ValueError:
                self.end(f"it sent a message of over {MAX_MESSAGE_BYTES:,} bytes")
            else:
                await asyncio.wait([errors], timeout=EXIT_SECONDS)
                self.end("it exited")

    async def _keep_stderr(self, stderr: Any) -> None:
        while chunk := await stderr.read(MAX_MESSAGE_BYTES):
            self._stderr += chunk
            if len(self._stderr) > MAX_STDERR_BYTES:
                # Whole lines only: half of a secret could not be masked.
                self._stderr = self._stderr[-MAX_STDERR_BYTES:].partition(b"\n")[2]
            await asyncio.sleep(CHATTER_PAUSE_SECONDS)


async def _list(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    if client.server_capabilities.tools is None:
        return tools
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            break
        if page.next_cursor in (None, cursor):  # an empty one is a cursor too
            return tools
        cursor = page.next_cursor
    raise ToolError(f"it lists more than {MAX_TOOLS:,} tools or pages")


async def _send(from_client: Any, stdin: Any) -> None:
    with from_client, closing(stdin), suppress(OSError, RuntimeError):
        async for sent in from_client:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            stdin.write(line.encode() + b"\n")
            await stdin.drain()


async def _stop(process: asyncio.subprocess.Process, errors: asyncio.Task[None]) -> None:
    """Gives it a moment, then ends its whole process group."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), EXIT_SECONDS / 2)
        await end_group(process)
    finally:
        errors.cancel()
        process._transport.close()  # type: ignore[attr-defined]  # frees its unread pipes


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: Any) -> None:
        self.body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.body:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"it sent a message of over {MAX_MESSAGE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self.body.aclose()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_refusal(error: BaseException) -> bool:
    return isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED


def _cause(error: BaseException) -> str:
    return str(_first(error))[:MAX_STDERR_BYTES] or type(_first(error)).__name__
