"""One running program, and orq's side of the Agent Client Protocol with it."""

import asyncio
import json
import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from events.errors import Expected
from events.home.paths import Home
from events.home.python import ORQ
from events.values import Profile
from events.version import VERSION
from orchestrator.engine.senders import Sender
from orchestrator.mcp import edited
from orchestrator.programs.acp import asking, choices
from orchestrator.programs.acp.costs.meter import CLAUDE_COUNTS
from orchestrator.programs.acp.costs.spending import Bill
from orchestrator.programs.acp.process import Process, printed_by
from orchestrator.programs.acp.reports import at
from orchestrator.programs.passes import Pass
from orchestrator.settings.trust import review_warning
from orchestrator.settings.types import program_path
from projections.wire.programs import TOKEN_VARIABLE
from tools.jobs.own_code import redirected
from tools.shell.project_code import Reach

START_SECONDS = 120
SILENCE_SECONDS = 3600  # its own commands may be long and quiet
CANCEL_SECONDS = 1
REPLAY_PAUSE_SECONDS = 0.3
MAX_LISTED_CHOICES = 12
MAX_FAILURE_BYTES = 2000
LOGIN_NEEDED = -32000
LOGIN = {
    "claude": "claude /login",
    "codex": "codex login",
    "gemini": "gemini",
    "opencode": "opencode auth login",
}


class ProgramFailed(Expected):
    """The message is for the parent or the user. It may hold the program's words, unmasked."""


class Unheld(ProgramFailed):
    """It cannot be held to something that the user set, and was sent nothing."""


class Listener(Protocol):
    def update(self, update: Any) -> None: ...
    def claude_said(self, message: Any) -> None: ...
    async def permit(self, tool_call: Any) -> bool: ...


class Program:
    def __init__(self, process: Process, held: Pass, sender: Sender, home: str) -> None:
        self.held, self.env, self.conversation = held, sender.env, ""
        self.bill = Bill()
        self.model = ""
        self.is_claude = self.is_codex = self.is_opencode = False
        self.context_tokens = 0  # of its conversation, as far as that is known
        self._opened: dict[str, Any] = {}  # the modes and options that its conversation has
        self._chosen: dict[str, str] = {}
        self._process, self._home = process, home
        self._profile = held.agent.profile
        self._listener: Listener | None = None
        self._reply: asyncio.Task[Any] | None = None
        self._connection = Connection(self._handle, process)

    @classmethod
    async def start(cls, held: Pass, sender: Sender, home: str) -> "Program":
        profile = held.agent.profile
        name, *words = profile.program
        if not (path := await asyncio.to_thread(program_path, name, sender.project, sender.env)):
            kind = sender.setup.types.get(profile.type)
            how = f" with `{kind.install}`" if kind and kind.install else ""
            raise ProgramFailed(f"{name} was not found. Install it{how}, then send the task again.")
        if why := await asyncio.to_thread(_objection, profile, sender, home):
            raise ProgramFailed(review_warning(why))
        # With the token here too, an `orq mcp` in the program's own settings is the same agent.
        env = sender.env | {TOKEN_VARIABLE: held.token, "PWD": profile.folder}
        if profile.folder != sender.project:
            env = await asyncio.to_thread(redirected, env, sender.project, profile.folder)
        command = [os.path.abspath(path), *words]
        if shows_settings := asking.opencode_settings_command(command):
            settings = await _settings(shows_settings, profile.folder, env)
            env[asking.OPENCODE_VARIABLE] = json.dumps(asking.opencode_permissions(settings))
        return cls(await Process.start(command, profile.folder, env), held, sender, home)

    @property
    def alive(self) -> bool:
        return self._process.status is None and not self._process.fault

    async def open(self, earlier: str) -> bool:
        """Opens a conversation, and says whether it is the `earlier` one."""
        try:
            async with asyncio.timeout(START_SECONDS):
                return await self._open(earlier)
        except TimeoutError:
            why = f"did not answer over ACP within {START_SECONDS} s"
            raise await self._failure(why) from None
        except (RequestError, ConnectionError) as error:
            raise await self._failure(error) from None

    async def choose(self, category: str, wanted: str) -> None:
        """Sets its model or its effort."""
        if self._chosen.get(category) == wanted:
            return
        name = self._profile.program[0]
        what = "model" if category == choices.MODEL else "effort"
        if not (change := choices.change(self._opened, category, wanted)):
            raise Unheld(
                f"{name} takes no {what} from orq, so it was sent nothing. Leave out --{what} and "
                f"its type's `{what}`, and set that in the program's own settings."
            )
        try:
            answer = await self._set(change)
        except RequestError as error:
            said = at(error.data, str, "details") or error
            listed = ", ".join(choices.offered(self._opened, category)[:MAX_LISTED_CHOICES])
            raise Unheld(
                f"{name} refused the {what} {wanted} ({said}), so it was sent nothing. "
                f"It offers: {listed}."
            ) from None
        self._chosen[category] = wanted
        if options := at(answer, list, "configOptions"):  # each model has efforts of its own
            self._opened["configOptions"] = options
        if category == choices.MODEL:
            self.model = choices.current_model(answer) or wanted

    async def set_mode(self, *, writes: bool) -> None:
        if change := asking.mode_change(self._opened, writes=writes):
            try:
                await self._set(change)
            except RequestError as error:
                raise await self._failure(error) from None

    async def prompt(self, text: str, listener: Listener, excused: Callable[[], bool]) -> Any:
        """Its reply at the end of the turn. While it is `excused`, it may stay silent."""
        self._process.begin_turn()
        self._listener = listener
        asked = {"sessionId": self.conversation, "prompt": [{"type": "text", "text": text}]}
        self._reply = reply = asyncio.create_task(self._request("session/prompt", asked))
        try:
            while not (await asyncio.wait([reply], timeout=SILENCE_SECONDS / 60))[0]:
                if excused():
                    self._process.heard_at = time.monotonic()
                elif time.monotonic() - self._process.heard_at > SILENCE_SECONDS:
                    raise await self._failure(f"said nothing for {SILENCE_SECONDS} s")
            return reply.result()
        except (RequestError, ConnectionError) as error:
            raise await self._failure(error) from None
        finally:
            self._listener = None

    async def end(self) -> None:
        if self._reply and not self._reply.done() and self.alive:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    cancel = {"sessionId": self.conversation}
                    await self._connection.send_notification("session/cancel", cancel)
                    await asyncio.wait([self._reply])
        await self._connection.close()
        if self._reply:
            await asyncio.gather(self._reply, return_exceptions=True)

    async def _open(self, earlier: str) -> bool:
        client = {"name": "orq", "version": VERSION}
        wanted = {"_meta": {"terminal_output": True}}  # so that commands come with exit statuses
        hello = await self._request(
            "initialize",
            {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": wanted}
            | {"clientInfo": client},
        )
        if (version := at(hello, object, "protocolVersion")) != PROTOCOL_VERSION:
            raise await self._failure(f"speaks ACP version {version}, not {PROTOCOL_VERSION}")
        servers = [self._team_tools()] if self.held.token else []
        where: dict[str, Any] = {"cwd": self._profile.folder, "mcpServers": servers}
        maker = at(hello, str, "agentInfo", "name") or ""
        self.is_claude, self.is_codex = "claude" in maker, "codex" in maker
        self.is_opencode = "opencode" in maker.lower()
        if self.is_claude:
            where["_meta"] = CLAUDE_COUNTS
        opened = await self._load(earlier, where, hello) if earlier else None
        if loaded := opened is not None:
            self.conversation = earlier
        else:
            opened = await self._request("session/new", where)
            self.conversation = at(opened, str, "sessionId") or ""
        if not (0 < len(self.conversation) < 1000 and self.conversation.isprintable()):
            raise await self._failure("gave no id for its conversation")
        self._opened, self.model = at(opened, dict) or {}, choices.current_model(opened)
        return loaded

    async def _set(self, change: choices.Change) -> Any:
        method, params = change
        try:
            async with asyncio.timeout(START_SECONDS):
                return await self._request(method, params | {"sessionId": self.conversation})
        except TimeoutError:
            raise await self._failure(f"did not answer {method} in {START_SECONDS} s") from None
        except ConnectionError as error:
            raise await self._failure(error) from None

    async def _load(self, conversation: str, where: dict[str, Any], hello: Any) -> Any:
        able = at(hello, dict, "agentCapabilities")
        resumes = at(able, dict, "sessionCapabilities", "resume") is not None
        if not (resumes or at(able, bool, "loadSession")):
            return None
        method = "session/resume" if resumes else "session/load"
        try:
            opened = await self._request(method, where | {"sessionId": conversation})
        except RequestError as error:
            if error.code == LOGIN_NEEDED:
                raise
            return None
        # A load tells the whole conversation again, and some go on telling it after they answer.
        while not resumes and time.monotonic() - self._process.heard_at < REPLAY_PAUSE_SECONDS:
            await asyncio.sleep(REPLAY_PAUSE_SECONDS / 3)
        return opened or {}

    def _team_tools(self) -> dict[str, Any]:
        env = {TOKEN_VARIABLE: self.held.token, "ORQ_HOME": self._home}
        return {
            "name": "orq",
            "command": ORQ[0],
            "args": [*ORQ[1:], "mcp"],
            "env": [{"name": name, "value": value} for name, value in env.items()],
        }

    async def _request(self, method: str, params: dict[str, Any]) -> Any:
        return await self._connection.send_request(method, params)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        ours = self._listener if at(params, str, "sessionId") == self.conversation else None
        try:
            if is_notification:
                if ours and method == "session/update":
                    ours.update(at(params, dict, "update"))
                elif ours and method == "_claude/sdkMessage":
                    ours.claude_said(at(params, dict, "message"))
                return None
            if method == "session/request_permission":
                allowed = await ours.permit(at(params, dict, "toolCall")) if ours else False
                options = at(params, list, "options") if self._listener else None  # else cancelled
                return {"outcome": _choice(options or [], allowed)}
        except ProgramFailed as error:
            self._process.fail(str(error))
            return None
        self._process.note_nonsense()
        raise RequestError.method_not_found(method)

    async def _failure(self, cause: str | Exception) -> ProgramFailed:
        name, kind = self._profile.program[0], self._profile.type
        if isinstance(cause, RequestError):
            said = f"{cause} {cause.data or ''}".strip()
            if cause.code != LOGIN_NEEDED:
                return ProgramFailed(f"{name} failed: {said}")
            return ProgramFailed(
                f"{name} needs a login ({said}). Run `{LOGIN.get(kind, name)}` in a terminal and "
                "log in. Then send the task again."
            )
        await self.end()
        ended = f"ended with status {self._process.status}"
        what = cause if isinstance(cause, str) else self._process.fault or ended
        lost = " The task was interrupted, and is not sent again." if self._reply else ""
        lines = self._process.stderr.decode(errors="replace").strip().splitlines()[-5:]
        stderr = "\n".join(["\nIts last error output:", *lines]) if lines else ""
        return ProgramFailed(f"{name} {what}.{lost}{stderr}")


async def _settings(command: list[str], folder: str, env: dict[str, str]) -> Any:
    try:
        async with asyncio.timeout(START_SECONDS):
            return json.loads(await printed_by(command, folder, env))
    except (OSError, ValueError, RecursionError):  # a timeout is an OSError
        raise ProgramFailed(
            f"`{shlex.join(command)}` printed no settings, so orq cannot tell what they deny. "
            "Run it to see why, then send the task again."
        ) from None


def _choice(options: list[Any], allowed: bool) -> dict[str, Any]:
    """Never "always": the program would stop asking, and orq's rules would no longer apply."""
    for option in options:
        if at(option, str, "kind") == ("allow_once" if allowed else "reject_once"):
            return {"outcome": "selected", "optionId": at(option, str, "optionId")}
    return {"outcome": "cancelled"}


def _objection(profile: Profile, sender: Sender, home: str) -> str | None:
    """Blocking. Its type's line runs outside the sandbox, as a server's does."""
    reach = Reach(shlex.join(profile.program), profile.folder, sender.env)
    what = f"The program of the type {profile.type}"
    return edited.withholds(Home(home), sender.project, what, reach, sender.settings.allow)
