"""`abrir`: opens colleagues, all of them or none."""

import asyncio
import dataclasses

from msgspec.structs import replace
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from events.kinds import DelegationSpawned, RequestReceived
from events.values import Need, Plan, Profile
from orchestrator.errors import Refused
from orchestrator.intake import profiles, prompts
from orchestrator.rules import limits
from orchestrator.settings.types import AgentType
from orchestrator.team.context import TeamContext, team_tool
from projections.state.names import key
from tools.history import worktree
from tools.tool import Arguments, Outcome

MAX_CHECK_CHARS = 10_000


class Colega(Arguments):
    nombre: str | None = None
    tarea: str | None = None
    tipo: str | None = None
    aislado: bool | None = Field(None, description="own git worktree")
    comprobar: str | None = Field(
        None, max_length=MAX_CHECK_CHARS, description="command it must pass"
    )
    remoto: SkipJsonSchema[bool | None] = None

    @property
    def check(self) -> str:
        return (self.comprobar or "").strip()

    @property
    def task(self) -> str:
        return self.tarea if self.tarea and self.tarea.strip() else ""


class Abrir(Arguments):
    colegas: list[Colega] = Field(min_length=1)


class RemoteColega(Colega):
    remoto: bool | None = Field(None, description="aislado, on another machine: for heavy commands")


class AbrirWithWorkers(Arguments):
    colegas: list[RemoteColega]


async def inspect(call: Abrir, caller: TeamContext) -> Plan:
    _check(call, caller)
    kinds = [profiles.type_named(caller.sender, colega.tipo or "") for colega in call.colegas]
    for colega, kind in zip(call.colegas, kinds, strict=True):
        _asks_for_worker(caller, colega, kind)
    programs = {kind.name: " ".join(kind.program) for kind in kinds if kind.program}
    needs = [
        Need("abrir", "team", name, guard="program", rule=f"abrir({name})") for name in programs
    ]
    preview = "\n".join(
        f"{name} runs `{line}`, outside the sandbox" for name, line in programs.items()
    )
    return Plan(needs=tuple(needs), preview=preview)


async def run(call: Abrir, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    project, parent = await caller.engine.roster.of(caller.session.project), caller.agent.name
    with project.promising([(colega.nombre or "").strip() for colega in call.colegas]) as names:
        rendered, wanted = await _rendered(call, caller), zip(names, call.colegas, strict=True)
        making = (_profile(caller, name, colega, rendered) for name, colega in wanted)
        labels = [_label(caller, name) for name in names]
        made = await worktree.all_or_none(caller.context.home, labels, making)
        opened = list(zip(names, (colega.task for colega in call.colegas), made, strict=True))
        _check(call, caller)  # others may have opened theirs meanwhile
        for name, task, profile in opened:
            caller.submit(DelegationSpawned(parent, caller.call.id, profile, agent=name))
            if task:
                caller.submit(RequestReceived(task, sender=parent, agent=name))
    listed = ", ".join(name if task else f"{name} (no task)" for name, task, _ in opened)
    if any(task for _, task, _ in opened):
        return Outcome(f"Opened {listed}. {caller.how_to_wait} for their results.")
    return Outcome(f"Opened {listed}.")


def _asks_for_worker(caller: TeamContext, colega: Colega, kind: AgentType) -> bool:
    """With no workers set up, a type that asks for one gets a worktree here."""
    settings = caller.sender.settings.workers
    if not (colega.remoto or (kind.remote and settings.address and not kind.program)):
        return False
    if kind.program:
        raise Refused(f"{kind.name} is an outside program, which cannot be remoto.")
    from orchestrator.workers.dispatch.doctor import problem

    if why := problem(settings):
        raise Refused(f"{why} Until the user fixes that, no colleague can be remoto.")
    return True


def _check(call: Abrir, caller: TeamContext) -> None:
    own = {key(colleague.name): colleague.name for colleague in caller.agent.colleagues}
    own_tools = caller.agent.profile.prompt.tools
    for colega in call.colegas:
        if name := own.get(key((colega.nombre or "").strip())):
            raise Refused(f"{name} is already your colleague: give it a task with decir.")
        if colega.check and caller.agent.native and "ejecutar" not in own_tools:
            raise Refused("You cannot run commands, so a colleague can have no comprobar.")
    problems = [limits.task_problem(colega.task) for colega in call.colegas if colega.task]
    for problem in (limits.opening_problem(caller.agent, len(call.colegas)), *problems):
        if problem:
            raise Refused(problem)


async def _rendered(call: Abrir, caller: TeamContext) -> dict[str, Profile]:
    """Each type once."""
    own, rendered = caller.agent.profile, {}
    within = own.prompt.tools if caller.agent.native else None
    for colega in call.colegas:
        if (kind := profiles.type_named(caller.sender, colega.tipo or "")).name not in rendered:
            profile = await profiles.profile(caller.engine, caller.sender, kind, own.folder, within)
            rendered[kind.name] = profile
    return rendered


def _label(caller: TeamContext, name: str) -> str:
    return f"{name}-{caller.context.job}"


async def _profile(
    caller: TeamContext, name: str, colega: Colega, rendered: dict[str, Profile]
) -> Profile:
    parent, kind = caller.agent, profiles.type_named(caller.sender, colega.tipo or "")
    remote = _asks_for_worker(caller, colega, kind)
    isolated = remote or bool(colega.aislado) or kind.isolated or kind.remote
    intro = prompts.intro(name, caller.session.project_name, parent.name, isolated)
    profile = replace(rendered[kind.name], intro=intro, check=caller.sender.masked(colega.check))
    if not isolated:
        return replace(profile, remote=parent.profile.remote and not kind.program)
    label = _label(caller, name)
    home, source, env = caller.context.home, parent.profile.folder, caller.sender.env
    # Hooks run here, and a guard that cannot start for lack of a package guards nothing.
    runs_here = not remote or bool(caller.sender.setup.imported.hooks)
    own = await worktree.create(home, source, label, env, with_dependencies=runs_here)
    return replace(profile, folder=own.folder, branch=own.branch, remote=remote)


TOOL = team_tool(
    "abrir",
    "Open colleagues: full agents that work at once.",
    Abrir,
    inspect,
    run,
)
# Offered in its place when workers are set up, so that nobody else pays for `remoto`'s tokens.
WITH_WORKERS = dataclasses.replace(TOOL, arguments=AbrirWithWorkers)  # type: ignore[arg-type]
