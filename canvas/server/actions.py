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

from canvas.orders.interpreter import interpret
from canvas.server import remembered
from canvas.server.project import SETTINGS, Project
from canvas.server.speech import Speech
from cli.client.threads import abandonable
from cli.errors import Failure
from events.values import Answer
from projections.wire import api as wire

RESTING = ("idle", "dismissed", "damaged")


class Asked(Struct, forbid_unknown_fields=True):
    """The fields of every action. Each reads those that it needs."""

    agent: str = ""
    text: str = ""
    new: bool = False
    other: str = ""
    topic: str = ""
    id: str = ""
    answer: Answer | None = None
    why: str = ""
    spoken: bool = False
    session: str = ""
    key: str = ""
    value: str | int | bool | None = None


Action = Callable[[Project, Asked], Awaitable[object]]


def send(project: Project, asked: Asked) -> wire.Accepted:
    return project.client.send(asked.text, asked.agent, new=asked.new)


def act(verb: str, project: Project, asked: Asked) -> str:
    return project.client.act(verb, asked.agent)


def talk(project: Project, asked: Asked) -> wire.Accepted:
    caller = project.client.caller()
    line = wire.Talk(agent=asked.agent, other=asked.other, topic=asked.topic, **caller)
    return project.client.post("/lines", line, wire.Accepted)


def answer(project: Project, asked: Asked) -> str:
    if not asked.answer:
        raise Failure("An answer is yes, no or always.")
    return project.client.answer(asked.id, asked.answer, asked.why)


def read_order(project: Project, asked: Asked) -> object:
    return interpret(asked.text, project.client.agents(all=True), project.path, asked.spoken)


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
    **{verb: _threaded(partial(act, verb)) for verb in ("cancel", "dismiss", "recall", "clear")},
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
            loop.call_soon_threadsafe(project.tell, "download", done)

    def work() -> str:
        speech.load(progress)
        if not audio:
            return ""
        agents = project.client.agents(all=True)
        agents.sort(key=lambda agent: (agent.path != project.path, -agent.updated_at))
        return speech.transcribe(audio, language, list(dict.fromkeys(a.name for a in agents)))

    return await abandonable(work)  # Ctrl-C does not wait for a download
