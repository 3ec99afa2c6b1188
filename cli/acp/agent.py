"""The protocol's methods. Each of its sessions is one agent of the user's."""

import os
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import acp
from acp import RequestError
from acp import schema as s

from cli.acp import given, pickers
from cli.acp.conversation import Conversation
from cli.client.api import Client
from cli.client.threads import abandonable
from cli.errors import USAGE, Failure
from cli.options import options
from events.values import Mode
from events.version import VERSION
from projections.views.recent import conversations

P = ParamSpec("P")
T = TypeVar("T")
# An editor wants an id before the first message opens a session, so the agent's name is the id.
OWN_NAME = re.compile(r"editor-[0-9a-f]{8}")
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603


def explained(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Editors show an error's message, and seldom its data."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except Failure as failure:
            code = INVALID_PARAMS if failure.status == USAGE else INTERNAL_ERROR
            raise RequestError(code, str(failure)) from None

    return run


class EditorAgent:
    editor: acp.Client

    def __init__(self, settings: dict[str, Any], mode: Mode | None) -> None:
        self.settings, self.mode = settings, mode
        self.open: dict[str, Conversation] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self.editor = conn

    async def initialize(self, **_: Any) -> s.InitializeResponse:
        can = s.AgentCapabilities(
            load_session=True,
            prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=s.McpCapabilities(http=True, sse=True),
            # Not `close`, which must cancel the work: an editor may send it as it quits.
            session_capabilities=s.SessionCapabilities(
                list=s.SessionListCapabilities(),
                resume=s.SessionResumeCapabilities(),
            ),
        )
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=can,
            agent_info=s.Implementation(name="orq", version=VERSION),
            auth_methods=[],
        )

    @explained
    async def new_session(
        self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> s.NewSessionResponse:
        name = f"editor-{os.urandom(4).hex()}"
        one = await self._begin(name, name, _client(cwd), mcp_servers)
        return s.NewSessionResponse(session_id=name, **pickers.of(one.choices))

    @explained
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> s.LoadSessionResponse:
        one = await self._resume(session_id, cwd, mcp_servers, replay=True)
        return s.LoadSessionResponse(**pickers.of(one.choices))

    @explained
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> s.ResumeSessionResponse:
        one = await self._resume(session_id, cwd, mcp_servers, replay=False)
        return s.ResumeSessionResponse(**pickers.of(one.choices))

    @explained
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> s.ListSessionsResponse:
        client = _client(cwd or options.folder)
        agents = await abandonable(partial(client.agents, folder=cwd, all=True))
        sessions = [
            s.SessionInfo(
                session_id=agent.name if OWN_NAME.fullmatch(agent.name) else agent.session,
                cwd=cwd or agent.path,
                title=agent.title or agent.name,
                updated_at=datetime.fromtimestamp(agent.updated_at, UTC).isoformat(),
            )
            for agent in conversations(agents)
        ]
        return s.ListSessionsResponse(sessions=sessions)

    @explained
    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> s.PromptResponse:
        stop = await self._find(session_id).prompt(*given.message(prompt))
        return s.PromptResponse(stop_reason=stop)

    @explained
    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self.open:
            await self.open[session_id].cancel()

    @explained
    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> s.SetSessionModeResponse:
        await self._find(session_id).choose("mode", mode_id)
        return s.SetSessionModeResponse()

    @explained
    async def set_config_option(
        self, session_id: str, config_id: str, value: object, **_: Any
    ) -> s.SetSessionConfigOptionResponse:
        one = self._find(session_id)
        await one.choose(config_id, value)
        return s.SetSessionConfigOptionResponse(config_options=pickers.options(one.choices))

    def _find(self, id: str) -> Conversation:
        if id not in self.open:
            raise RequestError.session_not_found(id)
        return self.open[id]

    async def _begin(
        self, id: str, name: str, client: Client, servers: list[Any] | None
    ) -> Conversation:
        settings = self.settings | given.servers(servers or [])
        choices = await abandonable(partial(pickers.Choices.read, client, settings, self.mode))
        if earlier := self.open.get(id):
            earlier.close()
        self.open[id] = Conversation(self.editor, id, name, client, settings, choices)
        return self.open[id]

    async def _resume(
        self, id: str, cwd: str, servers: list[Any] | None, replay: bool
    ) -> Conversation:
        client = _client(cwd)
        agents = await abandonable(partial(client.agents, folder=client.folder, all=True))
        agent = next((a for a in conversations(agents) if id in (a.name, a.session)), None)
        if not agent and not OWN_NAME.fullmatch(id):  # such a name may have had no message yet
            raise RequestError.session_not_found(id)
        one = await self._begin(id, agent.name if agent else id, client, servers)
        if agent:
            await one.resume(agent, replay)
        return one


def _client(cwd: str) -> Client:
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise Failure(f"cwd should be a folder's absolute path, and is {cwd!r}.", USAGE)
    return Client(cwd)
