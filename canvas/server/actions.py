"""What a page can ask for. Nearly all are one call to the daemon, with this process's environment.

Reading an order sends nothing: the page shows it, and then asks for `send`, `talk` or a verb.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from canvas.orders.interpreter import readings
from canvas.server import messages, remembered, sending, stopping
from canvas.server.asked import Asked
from canvas.server.history import actions as history
from canvas.server.history.review import review
from canvas.server.project import SETTINGS, Project
from canvas.server.speech import Speech
from canvas.server.views.markdown import clean
from canvas.server.views.transcript import CallDetail, detail_of
from cli.client.threads import abandonable
from cli.errors import Failure
from events.kinds import NoteAdded, RequestReceived
from events.values import Attachment
from projections.wire import api as wire
from projections.wire import jobs, routes

Action = Callable[[Project, Asked], Awaitable[object]]


def act(verb: str, project: Project, asked: Asked) -> str:
    return project.client.act(verb, asked.agent, asked.request)


def take_back(project: Project, asked: Asked) -> None:
    stopping.take_back(project.client, asked.ended or stopping.Ended())


def open_port(project: Project, asked: Asked) -> str:
    order = jobs.Forward(folder=project.path, agent=asked.agent, port=asked.port)
    return project.client.ask(routes.FORWARD, order).url


def stop_job(project: Project, asked: Asked) -> str:
    order = jobs.JobAct(folder=project.path, agent=asked.agent, number=asked.number)
    return project.client.ask(routes.STOP_JOB, order).text


def job_output(project: Project, asked: Asked) -> str:
    query = jobs.JobOutputQuery(folder=project.path, agent=asked.agent, number=asked.number)
    return clean(project.client.ask(routes.JOB_OUTPUT, query).text)


async def attachment(project: Project, name: str, seq: int, number: int) -> Attachment:
    found = await project.past(project.agent(name), 1, seq + 1)
    event = found[0] if found and found[0].seq == seq else None
    if not (isinstance(event, RequestReceived | NoteAdded) and number < len(event.attachments)):
        raise Failure(f"Event {seq} of {name} has no such attachment.")
    return event.attachments[number]


async def open_call(project: Project, asked: Asked) -> CallDetail:
    agent = project.agent(asked.agent)
    events = [event for seq in asked.events for event in await project.past(agent, 1, seq + 1)]
    return detail_of(asked.id, events)


def talk(project: Project, asked: Asked) -> wire.Accepted:
    caller = project.client.caller()
    line = wire.Talk(agent=asked.agent, other=asked.other, topic=asked.topic, **caller)
    return project.client.ask(routes.TALK, line)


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
            "busy": sum(agent.path == path and agent.state in wire.BUSY for agent in agents),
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
        await asyncio.to_thread(project.client.ask, routes.WRITE_SETTINGS, caller)
    else:
        raise Failure(f"The canvas does not set {key}. Use `orq config`.")
    await project.read_settings()
    if value not in (None, project.settings[key]):
        raise Failure(f"{key} is set by {project.sources[key]}, which wins. Change it there.")


def _threaded(action: Callable[[Project, Asked], object]) -> Action:
    return lambda project, asked: asyncio.to_thread(action, project, asked)


ACTIONS: dict[str, Action] = {
    "send": _threaded(lambda project, asked: sending.send(project.client, asked)),
    "choices": _threaded(lambda project, _: sending.choices(project.client)),
    "commands": _threaded(lambda project, _: sending.commands(project.client)),
    **{verb: _threaded(partial(act, verb)) for verb in ("cancel", "clear")},
    "stop": _threaded(lambda project, asked: stopping.stop(project.client, asked.agents)),
    "dismiss": _threaded(lambda project, asked: stopping.dismiss(project.client, asked.agents)),
    "recall": _threaded(lambda project, asked: stopping.recall(project.client, asked.agent)),
    "take_back": _threaded(take_back),
    "review": _threaded(lambda project, asked: review(project.client, asked.agent, asked.request)),
    "plan_undo": _threaded(history.plan_undo),
    "undo": _threaded(history.undo),
    "integrate": _threaded(history.integrate),
    "land": _threaded(history.land),
    "moment": history.moment,
    "changes_then": _threaded(history.changes_then),
    "fork": _threaded(history.fork),
    "open_port": _threaded(open_port),
    "stop_job": _threaded(stop_job),
    "job_output": _threaded(job_output),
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
