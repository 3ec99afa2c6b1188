"""What a page can ask for. Nearly all are one call to the daemon, with this process's environment.

Reading an order sends nothing: the page shows it, and then asks for `send`, `talk` or a verb.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec
from msgspec import Struct

from canvas.orders.interpreter import readings
from canvas.server import messages, remembered, stopping
from canvas.server.project import SETTINGS, Project
from canvas.server.speech import Speech
from canvas.server.stopping import RESTING
from canvas.server.transcript import CallDetail, detail_of
from cli.client.threads import abandonable
from cli.errors import Failure
from projections.wire import api as wire
from projections.wire import history, routes


class Asked(Struct, forbid_unknown_fields=True):
    """The fields of every action. Each reads those that it needs."""

    agent: str = ""
    agents: list[str] = []
    request: int = 0
    events: list[int] = []
    ended: stopping.Ended | None = None
    text: str = ""
    new: bool = False
    other: str = ""
    topic: str = ""
    id: str = ""
    answer: str = ""
    why: str = ""
    spoken: bool = False
    session: str = ""
    key: str = ""
    value: str | int | bool | None = None


Action = Callable[[Project, Asked], Awaitable[object]]


def send(project: Project, asked: Asked) -> wire.Accepted:
    return project.client.send(asked.text, asked.agent, new=asked.new)


def act(verb: str, project: Project, asked: Asked) -> str:
    return project.client.act(verb, asked.agent, asked.request)


def take_back(project: Project, asked: Asked) -> None:
    stopping.take_back(project.client, asked.ended or stopping.Ended())


def undo(project: Project, asked: Asked) -> history.Undone:
    caller = project.client.caller()
    return project.client.ask(routes.UNDO, history.Undo(agent=asked.agent, **caller))


async def open_call(project: Project, asked: Asked) -> CallDetail:
    agent = project.agents.get(asked.agent)
    if not agent:
        raise Failure(f"There is no agent {asked.agent} here.")
    events = [event for seq in asked.events for event in await project.past(agent, 1, seq + 1)]
    return detail_of(asked.id, events)


def talk(project: Project, asked: Asked) -> wire.Accepted:
    caller = project.client.caller()
    line = wire.Talk(agent=asked.agent, other=asked.other, topic=asked.topic, **caller)
    return project.client.post("/lines", line, wire.Accepted)


def answer(project: Project, asked: Asked) -> str:
    if not asked.answer:
        raise Failure("An answer is yes, no or always, or text for an agent's own question.")
    return project.client.answer(asked.id, asked.answer, asked.why)


def read_order(project: Project, asked: Asked) -> object:
    return readings(asked.text, project.client.agents(all=True), project.path, asked.spoken)


def locate(project: Project, asked: Asked) -> str:
    """The folder of a session's project."""
    return project.client.report(asked.session).summary.path


def projects(project: Project, _: Asked) -> list[dict[str, object]]:
    agents, questions = project.client.agents(all=True), project.client.questions()
    latest_first = sorted(agents, key=lambda agent: -agent.updated_at)
    return [
        {
            "name": Path(path).name,
            "path": path,
            "busy": sum(agent.path == path and agent.state not in RESTING for agent in agents),
            "questions": sum(question.path == path for question in questions),
        }
        for path in dict.fromkeys([project.path, *(agent.path for agent in latest_first)])
        if Path(path).is_dir()
    ]


async def close_panel(project: Project, asked: Asked) -> None:
    project.activities.panels.pop(asked.id, None)
    project.stale.set()


async def set_setting(project: Project, asked: Asked) -> None:
    key, value = asked.key, asked.value
    if key == "theme":
        appearance = msgspec.convert({key: value}, remembered.Appearance)
        await asyncio.to_thread(remembered.save, project.appearance_file, appearance)
    elif key in SETTINGS:
        caller = wire.Caller(**project.client.caller({key: value}))
        await asyncio.to_thread(project.client.post, "/settings/write", caller, wire.Done)
    else:
        raise Failure(f"The canvas does not set {key}. Use `orq config`.")
    await project.read_settings()
    if value not in (None, project.settings[key]):
        raise Failure(f"{key} is set by {project.sources[key]}, which wins. Change it there.")


def _threaded(action: Callable[[Project, Asked], object]) -> Action:
    return lambda project, asked: asyncio.to_thread(action, project, asked)


ACTIONS: dict[str, Action] = {
    "send": _threaded(send),
    **{verb: _threaded(partial(act, verb)) for verb in ("cancel", "clear")},
    "stop": _threaded(lambda project, asked: stopping.stop(project.client, asked.agents)),
    "dismiss": _threaded(lambda project, asked: stopping.dismiss(project.client, asked.agents)),
    "recall": _threaded(lambda project, asked: stopping.recall(project.client, asked.agent)),
    "take_back": _threaded(take_back),
    "undo": _threaded(undo),
    "call": open_call,
    "talk": _threaded(talk),
    "answer": _threaded(answer),
    "order": _threaded(read_order),
    "locate": _threaded(locate),
    "projects": _threaded(projects),
    "close": close_panel,
    "set": set_setting,
}

_speech = lru_cache(maxsize=1)(Speech)


async def transcribe(project: Project, audio: bytes, language: str) -> str:
    """With no audio it only loads the model, which the page asks for while the user speaks."""
    speech, loop = _speech(project.settings["voice.model"]), asyncio.get_running_loop()

    def progress(done: float) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(project.tell, messages.Download(done))

    def work() -> str:
        speech.load(progress)
        if not audio:
            return ""
        agents = project.client.agents(all=True)
        agents.sort(key=lambda agent: (agent.path != project.path, -agent.updated_at))
        return speech.transcribe(audio, language, list(dict.fromkeys(a.name for a in agents)))

    return await abandonable(work)  # Ctrl-C does not wait for a download
