"""Routes for settings, trust, agent types and the doctor. Their work runs in a thread."""

import asyncio
import os
import shutil
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web
from msgspec import Struct

from events.home.paths import Home
from orchestrator.api.http import body_of, engine_of, json
from orchestrator.errors import BadInput
from orchestrator.intake.lookup import project_at
from orchestrator.settings import config, trust
from orchestrator.settings.layers import SHORT_FORMS
from orchestrator.settings.load import load
from projections.wire.api import Caller, Done

routes = web.RouteTableDef()


class Trusting(Struct):
    folder: str
    digest: str = ""


B = TypeVar("B", Caller, Trusting)
Work = Callable[[Home, str, B], object]


def post(path: str, shape: type[B]) -> Callable[[Work[B]], Work[B]]:
    def register(work: Work[B]) -> Work[B]:
        def run(home: Home, body: B) -> object:
            return work(home, project_at(body.folder), body)

        @routes.post(path)
        async def handle(request: web.Request) -> web.Response:
            body = await body_of(request, shape)
            return json(await asyncio.to_thread(run, engine_of(request).home, body))

        return work

    return register


@post("/settings/read", Caller)
def read_settings(home: Home, project: str, caller: Caller) -> object:
    return config.described(load(home, project, caller.env, caller.settings), caller.env)


@post("/settings/write", Caller)
def write_settings(home: Home, project: str, caller: Caller) -> Done:
    lost = config.write(home, caller.settings)
    said = ["; ".join((f"Saved in {home.settings}", *lost)) + "."]
    try:
        sources = load(home, project, caller.env, {}).sources
    except BadInput as error:
        return Done(f"{said[0]} Still wrong: {error}")
    for key in (SHORT_FORMS.get(key, key) for key in caller.settings):
        if str(home.settings) not in (source := sources.get(key, str(home.settings))):
            said.append(f"Here {key} comes from {source}.")
    return Done(" ".join(said))


@post("/types", Caller)
def list_types(home: Home, project: str, caller: Caller) -> object:
    setup = load(home, project, caller.env, caller.settings)

    def installed(program: str) -> bool:
        program = os.path.join(project, program) if os.sep in program else program
        return bool(shutil.which(program, path=caller.env.get("PATH")))

    types = [
        kind.model_dump() | {"installed": not kind.program or installed(kind.program[0])}
        for _, kind in sorted(setup.types.items())
    ]
    return {"types": types, "warnings": setup.warnings}


@post("/trust/read", Trusting)
def read_trust(home: Home, project: str, _: Trusting) -> object:
    repository = trust.Repository.read(project)
    return {
        "project": project,
        "trusted": repository.trusted(home),
        "grants": repository.grants(),
        "digest": repository.digest(),
        "warnings": repository.warnings,
    }


@post("/trust/write", Trusting)
def write_trust(home: Home, project: str, body: Trusting) -> object:
    trust.trust(home, project, body.digest)
    return read_trust(home, project, body)


@post("/trust/revoke", Trusting)
def revoke_trust(home: Home, project: str, body: Trusting) -> object:
    trust.revoke(home, project)
    return read_trust(home, project, body)


@post("/doctor", Caller)
def doctor(home: Home, project: str, caller: Caller) -> object:
    from orchestrator.doctor import examine

    return examine(home, project, caller.env)
