"""A blocking client of the daemon's API, safe to share between threads.

It starts the daemon when there is none, and replaces an older one. Every refusal is a `Failure`.
"""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from cli.client import process
from cli.client.transport import LOST, Absent, Outdated, call
from cli.errors import USAGE, Failure
from events.home.paths import Home
from events.version import build
from projections.wire import api as wire

if TYPE_CHECKING:  # most commands start without loading every shape
    from projections.wire.routes import Route

T = TypeVar("T")
In = TypeVar("In", bound=msgspec.Struct)
MAX_ATTEMPTS = 5
STOPPED_POLL_SECONDS = 0.25
# An older daemon is still asked these while its upgrade waits, since they can end the wait.
UNBLOCKING = ("/questions", "/agents/cancel")


def route(path: str, query: Mapping[str, object]) -> str:
    """`path` with the parts of `query` that are set. True is written as 1."""
    given = {name: 1 if value is True else value for name, value in query.items()}
    given = {n: v for n, v in given.items() if v is not None and v is not False and v != ""}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def _programs_at_work(home: Home) -> bool:
    from cli.client import programs

    return bool(programs.at_work(home))


def is_unicode(text: str) -> bool:
    """False for bytes that the OS handed over and that are not UTF-8."""
    return text.encode(errors="replace").decode() == text


def address_of(name: str, typed: str) -> str:
    """An agent's exact name, in the project that the user named."""
    return name + "".join(typed.partition("@")[1:])


def new_key() -> str:
    """Every send has a key, so that a lost acknowledgement can be asked for again."""
    return os.urandom(12).hex()


class Client:
    """Speaks for a user in `folder`, whose environment is `env` (default: this process's).

    With `on_stopped`, it never starts a daemon that the user stopped: it calls that, and waits.
    """

    def __init__(
        self,
        folder: str | Path = ".",
        home: Home | None = None,
        env: Mapping[str, str] | None = None,
        on_stopped: Callable[[], None] | None = None,
    ) -> None:
        self.folder = os.path.abspath(folder)
        self.home = home or Home()
        self.env = os.environ if env is None else env
        self.on_stopped = on_stopped

    def ask(self, to: "Route[In, T]", given: In) -> T:
        """Calls a route of `projections/wire/routes.py`."""
        from projections.wire.queries import Query

        fields = msgspec.structs.asdict(given)
        path = to.path
        for name in [name for name in fields if f"{{{name}}}" in path]:
            part = quote(str(fields.pop(name)), safe="", errors="replace")
            path = path.replace(f"{{{name}}}", part)
        if to.method == "GET":
            return self._get(route(path, fields), to.output)
        if isinstance(given, Query):
            path, fields = route(path, fields), {}
        return self._post(path, fields, to.output, to.repeatable)

    def _get(self, path: str, shape: type[T], **query: object) -> T:
        return msgspec.json.decode(self._call("GET", route(path, query), None, True), type=shape)

    def _post(self, path: str, body: object, shape: type[T], repeatable: bool = False) -> T:
        try:
            data = msgspec.json.encode(body)
        except UnicodeEncodeError:
            raise Failure("The text, or the folder's name, is not UTF-8.", USAGE) from None
        return msgspec.json.decode(self._call("POST", path, data, repeatable), type=shape)

    def caller(self, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The fields of a `Caller`, as in `Act(agent="Ana", **client.caller())`."""
        env = {name: value for name, value in self.env.items() if is_unicode(name + value)}
        return {"folder": self.folder, "env": env, "settings": dict(settings or {})}

    def send(
        self,
        text: str,
        agent: str = "",
        settings: Mapping[str, Any] | None = None,
        *,
        key: str = "",
        **more: Any,  # the other fields of `Send`
    ) -> wire.Accepted:
        body = wire.Send(
            text=text, agent=agent, key=key or new_key(), **more, **self.caller(settings)
        )
        return self._post("/requests", body, wire.Accepted, repeatable=True)

    def request(self, session: str, request: int, wait: bool = False) -> wire.RequestView:
        return self._get(f"/sessions/{session}/requests/{request}", wire.RequestView, wait=wait)

    def report(self, session: str) -> wire.Report:
        path = f"/sessions/{quote(session, safe='', errors='replace')}"
        return self._get(path, wire.Report, folder=self.folder)

    def status(self) -> wire.DaemonStatus:
        """Like any call, it starts the daemon if there is none."""
        return self._get("/status", wire.DaemonStatus)

    def agent(self, name: str) -> wire.AgentView:
        return self._get("/agent", wire.AgentView, folder=self.folder, name=name)

    def agents(self, **query: object) -> list[wire.AgentView]:
        return self._get("/agents", list[wire.AgentView], **query)

    def act(self, verb: str, agent: str, request: int = 0) -> str:
        """`verb` is cancel, dismiss, recall, clear or integrate. Returns what was done."""
        body = wire.Act(agent=agent, request=request, **self.caller())
        return self._post(f"/agents/{verb}", body, wire.Done).text

    def questions(self, **query: object) -> list[wire.QuestionView]:
        return self._get("/questions", list[wire.QuestionView], **query)

    def answer(self, question: str, answer: str, why: str = "") -> str:
        path = f"/questions/{quote(question, safe='', errors='replace')}"
        return self._post(path, wire.Reply(answer, why), wire.Done).text

    def _call(self, method: str, target: str, body: bytes | None, repeatable: bool) -> bytes:
        for _ in range(MAX_ATTEMPTS):
            try:
                return call(self.home, method, target, body, build())
            except Outdated:
                if target.startswith(UNBLOCKING) and _programs_at_work(self.home):
                    return call(self.home, method, target, body)
            except Absent:
                pass
            except LOST:
                if not repeatable:
                    lost = "The daemon left before it answered, so this may not have been done."
                    raise Failure(f"{lost} Check with `orq agents`.") from None
            self._revive()
        raise Failure("The daemon keeps leaving before it answers. See `orq daemon logs`.")

    def _revive(self) -> None:
        while not process.start(self.home, unless_stopped=bool(self.on_stopped)).running:
            if self.on_stopped:
                self.on_stopped()
            while process.stopped_on_purpose(self.home):
                time.sleep(STOPPED_POLL_SECONDS)
