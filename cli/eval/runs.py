"""One run: a fresh copy, one request, one verdict. Each step can be repeated, and is paid once.

A run's key names its copy, its request and its saved result, so an eval that is started again
finds each run wherever it stopped.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import Literal

import msgspec
from platformdirs import user_cache_dir

from cli.client.api import Client
from cli.errors import Failure
from cli.eval import setups
from cli.eval.checking.bench import Broken, make_copy
from cli.eval.checking.judge import Judge, Verdict
from cli.eval.programs.plan import confined, refused_hosts
from cli.eval.sandbox import Sandbox
from cli.eval.setups import Setup
from cli.eval.tasks import Task
from events.home.files import remove_tree, replace_file
from events.home.paths import Home
from events.kinds import ModelFailed, ModelTurn, PermissionDecided
from events.log.reader import Reader
from events.words import UNATTENDED, some
from projections.views.display import first_line, visible
from projections.wire import routes
from projections.wire.api import Accepted, RequestView, Spend
from projections.wire.queries import LatestEventsQuery

AGENT = "Eva"
NOBODY = "This is an unattended evaluation: nobody can answer. Go on without it."
STOPPED = "The daemon was stopped. The eval waits for `orq daemon`."
RECENT_EVENTS = 50


class Result(msgspec.Struct):
    task: str
    setup: str
    run: int
    attempt: int
    verdict: Literal["passed", "failed", "unscored"]  # `unscored`: through no fault of the agent
    reason: str
    session: str
    status: str  # the request's
    turns: int
    usage: Spend
    seconds: float
    refused: int  # calls that would have waited for a person
    left_out: tuple[str, ...]
    output: str  # the end of the check's


class Series:
    """The runs of one task under one set-up. A fresh start gives them new keys."""

    def __init__(self, store: Path, task: Task, setup: Setup, fresh: bool) -> None:
        self.task, self.setup = task, setup
        digest = hashlib.sha256(ascii((task.name, task.digest, setup.digest)).encode())
        self.folder = store / digest.hexdigest()[:16]
        self.folder.mkdir(exist_ok=True)
        if fresh or not (self.folder / "current").exists():
            replace_file(self.folder / "current", os.urandom(6).hex().encode(), sync=True)
        self.id = (self.folder / "current").read_text()

    def file(self, number: int) -> Path:
        return self.folder / f"{self.id}-{number}.json"

    def saved(self, number: int) -> Result | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self.file(number).read_bytes(), type=Result)
        return None


@dataclass
class Runner:
    scratch: Path
    judges: dict[str, Judge]  # by task
    keep: bool
    warn: Callable[[str], None]
    stopping: Event = field(default_factory=Event)
    working: set[str] = field(default_factory=set)  # the copies that agents are at work in

    def run(self, series: Series, number: int) -> Result:
        task, setup = series.task, series.setup
        attempt = earlier.attempt + 1 if (earlier := series.saved(number)) else 1
        key = f"{series.id}-{number}-{attempt}"
        place = Path(user_cache_dir("orq"), "eval", key).resolve()
        project = place / f"eval-{task.name}-{key}"  # a name seen before would pass for a move
        client = Client(project, on_stopped=lambda: self.warn(STOPPED))
        sandbox = Sandbox(client, setup.settings, self.scratch)
        copied_at = self._prepare(task, setup, project, sandbox)
        if setup.program:
            env = confined(setup.program, project, sandbox)
            client = Client(project, env=env, on_stopped=client.on_stopped)
        view, refused = self._work(client, task, setup, key)
        report = client.report(view.session)
        mishap = _mishap(client, view, setup)
        if report.summary.opened_at < copied_at:
            mishap = "its copy was removed before it was judged"
        work = Path(report.agents[0].folder)
        verdict = Verdict(mishap) if mishap else self.judges[task.name].verdict(work)
        result = Result(
            task=task.name,
            setup=setup.name,
            run=number,
            attempt=attempt,
            verdict="unscored" if mishap else "failed" if verdict.fault else "passed",
            reason=verdict.fault or "",
            session=view.session,
            status=view.status,
            turns=sum(agent.turns for agent in report.agents),
            usage=view.usage,
            seconds=report.summary.updated_at - report.summary.opened_at,
            refused=refused + _unattended(view.session),
            left_out=tuple(visible(n) for n in verdict.left_out if n != setups.TYPE_FILE),
            output=verdict.output,
        )
        self._go_on()
        replace_file(series.file(number), msgspec.json.encode(result), sync=True)
        if not self.keep:
            remove_tree(place)
        return result

    def _work(self, client: Client, task: Task, setup: Setup, key: str) -> tuple[RequestView, int]:
        client.agents(folder=client.folder)  # waits for a daemon that the user stopped
        setup.confirm()
        self._go_on()
        flags = setup.flags
        if setup.tries:
            flags = flags | {"check": self.judges[task.name].open_check}
        sent = client.send(
            _request(task), AGENT, flags, key=key, new=True, type=setup.type, tries=setup.tries
        )
        for warning in sent.warnings:
            self.warn(warning.replace(client.folder, task.name))
        self.working.add(client.folder)
        outcome = _outcome(client, sent, setup)
        self.working.discard(client.folder)
        return outcome

    def _prepare(self, task: Task, setup: Setup, project: Path, sandbox: Sandbox) -> float:
        """Makes the copy unless it is there, whole. Returns when it was made."""
        stamp = project.with_name("copied-at")
        if not (stamp.exists() and project.is_dir()):
            remove_tree(project.parent)
            project.parent.mkdir(0o700, parents=True)
            try:
                make_copy(task, project, sandbox, partial(setups.install, setup.type_file))
            except Broken as flaw:  # it worked in the proof, so the network may be away
                raise Failure(f"{task.name}: {flaw}. To resume, run the eval again.") from None
            self._go_on()
            replace_file(stamp, str(time.time()).encode(), sync=True)
        return float(stamp.read_text())

    def _go_on(self) -> None:
        """Once an eval is ending, its files are being removed: nothing read from them holds."""
        if self.stopping.is_set():
            raise Failure("The eval was interrupted.")


def _request(task: Task) -> str:
    if task.file.editable == ["*"]:
        counts = "Changes to tests and to the test runner's settings do not count."
    else:
        counts = f"Only changes to {', '.join(task.file.editable)} count."
    return f"{task.file.request}\n\n{counts}"


def _unattended(session: str) -> int:
    decisions = (e for e in Reader(Home().log).events(session, []) if type(e) is PermissionDecided)
    return sum(decision.by.startswith(UNATTENDED) for decision in decisions)


def _outcome(client: Client, sent: Accepted, setup: Setup) -> tuple[RequestView, int]:
    """Waits for the result. What a sandboxed program asks stays in its sandbox, so it may."""
    refused, is_confined = 0, bool(setup.program) and setup.settings["sandbox"] == "on"
    while True:
        view = client.request(sent.session, sent.request, wait=True)
        if view.status not in ("waiting", "accepted"):
            return view, refused
        for question in view.questions:
            with suppress(Failure):  # answered or withdrawn meanwhile
                if is_confined and question.guards == ["outside"]:
                    client.answer(question.id, "yes")
                else:
                    client.answer(question.id, "no", NOBODY)
                    refused += 1


def _mishap(client: Client, view: RequestView, setup: Setup) -> str:
    """Why the request says nothing about the agent: it was cancelled, or the model was away."""
    if view.status == "done":
        return ""
    if view.status == "cancelled":
        return "the request was cancelled"
    if setup.program:
        hosts = some(refused_hosts(Path(client.folder)))
        advice = f" It was refused {hosts}: add its model's host to `hosts`." if hosts else ""
        if advice and not view.usage.output_tokens:
            return f"the program never reached a model.{advice}"
        if view.status == "failed" and not (view.attempts or view.refused):
            return f"the program failed: {first_line(view.text)}{advice}"
    if view.refused:
        return f"no attempt was made: {first_line(view.text)}"
    names = [attempt.agent for attempt in view.attempts] or [AGENT]
    outages = [_outage(client, view.session, name) for name in names]
    return next(filter(None, outages), "")


def _outage(client: Client, session: str, agent: str) -> str:
    recent = LatestEventsQuery(session=session, agent=agent, last=RECENT_EVENTS)
    for event in reversed(client.ask(routes.LATEST_EVENTS, recent)):
        if isinstance(event, ModelTurn):
            break
        if isinstance(event, ModelFailed) and event.kind in ("passing", "final"):
            return f"the model failed: {first_line(event.message)}"
    return ""
