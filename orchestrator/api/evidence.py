"""The routes of land, why and bisect."""

import os
from pathlib import PurePath
from secrets import token_hex

from msgspec.structs import replace

from orchestrator.api.http import Handlers, client_left
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import BadInput, busy
from orchestrator.evidence.bisect import bisect
from orchestrator.evidence.land import branch, description
from orchestrator.evidence.why import why
from orchestrator.history.scope import Scope, scope_of
from orchestrator.history.trial import Checked, TrialFolder
from orchestrator.history.undoing import past_of, store_turn
from orchestrator.intake import lookup
from orchestrator.intake.send import sender_in
from projections.wire import routes
from projections.wire.api import Act
from projections.wire.evidence import (
    Bisect,
    Bisected,
    BisectQuery,
    Land,
    Landed,
    Origin,
    Run,
    Trial,
    Why,
)
from projections.wire.history import Select
from tools.files.secrets import mask, secret_values
from tools.git.run import off_loop
from tools.history import snapshots
from tools.history.names import as_text
from tools.tool import Context, ToolError

MAX_OUTPUT_LINES = 30

handlers = Handlers()
_bisecting: dict[str, list[Trial]] = {}  # by key


@handlers.serve(routes.LAND)
async def land(engine: Engine, order: Land) -> Landed:
    async with store_turn:
        scope = await _scope(engine, order, order.paths)
        if scope.agent.queue:
            raise busy(scope.agent.name)
        landed = await off_loop(branch.make, scope, order)
    command = order.check
    if command is None:
        command = next((r.check for r in reversed(scope.requests) if r.check), "")
    if landed.made and command.strip():
        try:
            async with await _trial_folder(engine, scope, order) as trial:
                checked = await trial.check_files(command, commit=landed.commits[-1].id)
            landed.check = _run_of(command, checked)
        except ToolError as error:  # the branch is there, and the user must hear of it
            landed.check = Run(command, None, str(error), is_check=True)
    if landed.commits:
        landed.description = description.describe(scope.past, scope.requests, landed)
    for blocked in landed.blocked:
        blocked.lines = mask(blocked.lines, secret_values(order.env))
    return landed


@handlers.serve(routes.WHY)
async def why_line(engine: Engine, order: Why) -> Origin:
    if not order.path or "\0" in order.path:
        raise BadInput(f"{order.path!r} is not a path.")
    file = await off_loop(os.path.realpath, os.path.join(order.folder, order.path))
    project, root = await _checkout_of(engine, order.folder, file)
    sessions = {view.session for view in project.agents.values()}
    path = as_text(os.path.relpath(file, root))
    await engine.log.flushed()
    found = await off_loop(why, engine.reader, engine.home, sessions, root, path, order.line)
    return replace(found, text=mask(found.text, secret_values(order.env)))


@handlers.serve(routes.BISECT)
async def bisect_steps(engine: Engine, order: Bisect) -> Bisected:
    scope = await _scope(engine, order, [])
    if await off_loop(os.path.isdir, scope.folder):
        job = f"{scope.past.session.id}-{engine.log.seq + 1}"
        await snapshots.mark(Context(scope.folder, str(engine.home.folder), job, order.env))

    trial = await _trial_folder(engine, scope, order)

    async def check(tree: str) -> Run:
        run = _run_of(order.check, await trial.check_tree(order.check, tree))
        if client_left.get().is_set():
            raise BadInput("Nobody waits for this bisect any more.")
        return run

    begun = _bisecting[order.key] = []
    try:
        async with trial:
            return await bisect(scope, order.env, check, begun)
    finally:
        _bisecting.pop(order.key, None)


@handlers.serve(routes.TRIALS, flush=False)
async def trials(_: Engine, query: BisectQuery) -> list[Trial]:
    return _bisecting.get(query.key, [])


async def _scope(engine: Engine, order: Act, paths: list[str]) -> Scope:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    past = await past_of(engine, session)
    past.refuse_if_damaged()
    select = Select(folder=order.folder, agent=order.agent, request=order.request, paths=paths)
    return await off_loop(scope_of, past, agent.name, replace(select, all=not order.request))


async def _trial_folder(engine: Engine, scope: Scope, order: Act) -> TrialFolder:
    session = scope.past.session
    sender = await sender_in(engine, session.project, order.env, order.settings)
    # The agent's own folder has the dependencies that it installed.
    source = scope.folder if await off_loop(os.path.isdir, scope.folder) else session.project
    home, job = str(engine.home.folder), f"{session.id}-{token_hex(4)}"
    return TrialFolder(home, sender, source, job, client_left.get())


def _run_of(command: str, done: Checked) -> Run:
    last = done.output.strip().splitlines()[-MAX_OUTPUT_LINES:]
    return Run(command, done.exit, "\n".join(last), is_check=True)


async def _checkout_of(engine: Engine, folder: str, file: str) -> tuple[Project, str]:
    """The project that a file belongs to, and its folder or the worktree that holds the file."""
    if PurePath(file).is_relative_to(engine.home.folder / "worktrees"):
        for project in await engine.roster.all():
            for view in project.agents.values():
                if view.branch and PurePath(file).is_relative_to(view.folder):
                    return project, view.folder
    project, _ = await lookup.locate(engine, folder)
    if not PurePath(file).is_relative_to(project.path):
        raise BadInput(f"{as_text(file)} is outside {project.path}. Use -C FOLDER.")
    return project, project.path
