"""Routes for settings, trust, agent types and the doctor. Their work runs in a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import msgspec

from events.home.paths import Home
from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.intake import models
from orchestrator.intake.lookup import project_at
from orchestrator.settings import config, trust
from orchestrator.settings.layers import SHORT_FORMS
from orchestrator.settings.load import load
from orchestrator.settings.types import AgentType, program_path
from orchestrator.telemetry import switch as otel
from projections.views.display import visible
from projections.wire import routes
from projections.wire.api import Caller, Done
from projections.wire.routes import Route
from projections.wire.settings import (
    CommandView,
    Finding,
    ModelView,
    Setting,
    Trust,
    Trusting,
    Types,
    TypeView,
)

handlers = Handlers()
Body = TypeVar("Body", Caller, Trusting)
Out = TypeVar("Out")
Work = Callable[[Home, str, Body], Out]


def in_thread(route: Route[Body, Out]) -> Callable[[Work[Body, Out]], Work[Body, Out]]:
    def register(work: Work[Body, Out]) -> Work[Body, Out]:
        def run(home: Home, body: Body) -> Out:
            return work(home, project_at(body.folder), body)

        @handlers.serve(route, flush=False)
        async def handle(engine: Engine, body: Body) -> Out:
            return await asyncio.to_thread(run, engine.home, body)

        return work

    return register


@in_thread(routes.READ_SETTINGS)
def read_settings(home: Home, project: str, caller: Caller) -> dict[str, Setting]:
    return config.described(load(home, project, caller.env, caller.settings), caller.env)


@in_thread(routes.WRITE_SETTINGS)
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
    if any(key.startswith("telemetry") for key in caller.settings):
        otel.forget(home)  # or variables given to an earlier daemon would win
        said.append("It applies after `orq daemon restart`.")
    return Done(" ".join(said))


@in_thread(routes.TYPES)
def list_types(home: Home, project: str, caller: Caller) -> Types:
    setup = load(home, project, caller.env, caller.settings)

    def view(kind: AgentType) -> TypeView:
        found = not kind.program or bool(program_path(kind.program[0], project, caller.env))
        return msgspec.convert(kind.model_dump() | {"installed": found}, TypeView)

    return Types([view(kind) for _, kind in sorted(setup.types.items())], list(setup.warnings))


@in_thread(routes.COMMANDS)
def list_commands(home: Home, project: str, caller: Caller) -> list[CommandView]:
    skills = load(home, project, caller.env, caller.settings).imported.skills
    return [
        CommandView(name, skill.description, skill.hint, skill.path)
        for name, skill in sorted(skills.items())
        if skill.for_user
    ]


@handlers.serve(routes.MODELS, flush=False)
async def list_models(engine: Engine, caller: Caller) -> list[ModelView]:
    def read() -> Sender:
        project = project_at(caller.folder)
        setup = load(engine.home, project, caller.env, caller.settings)
        return Sender(project=project, env=caller.env, setup=setup)

    return await models.listed(engine, await asyncio.to_thread(read))


@in_thread(routes.READ_TRUST)
def read_trust(home: Home, project: str, _: Trusting) -> Trust:
    repository, unreviewed = trust.Repository.read(project, home), trust.unreviewed(home, project)
    return Trust(
        project=project,
        trusted=repository.trusted(home) and not unreviewed,
        grants=repository.grants() + list(map(visible, unreviewed)),
        digest=repository.digest(),
        warnings=repository.warnings,
    )


@in_thread(routes.WRITE_TRUST)
def write_trust(home: Home, project: str, body: Trusting) -> Trust:
    trust.trust(home, project, body.digest)
    return read_trust(home, project, body)


@in_thread(routes.REVOKE_TRUST)
def revoke_trust(home: Home, project: str, body: Trusting) -> Trust:
    trust.revoke(home, project)
    return read_trust(home, project, body)


@in_thread(routes.DOCTOR)
def doctor(home: Home, project: str, caller: Caller) -> list[Finding]:
    from orchestrator.doctor import examine

    return examine(home, project, caller.env)
