"""What `--tries` does outside the rules: opens the attempts, checks one, and integrates one."""

import asyncio
from itertools import count, islice

from msgspec.structs import replace

from events import kinds as e
from events.blobs import blob_id
from events.codec import encode
from events.errors import Expected
from events.values import Model, Profile
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.history.tampering import tampered
from orchestrator.history.trial import TrialFolder
from orchestrator.intake import profiles, prompts
from orchestrator.rules.due import CheckAttempt, IntegrateAttempt
from orchestrator.team import integrar
from projections.state.names import MAX_NAME_CHARS, key
from projections.state.session import Agent, Tries
from tools.git.run import off_loop
from tools.history import merge, worktree
from tools.history.store import Store
from tools.tool import Context

MAX_SUFFIX_CHARS = 8


async def open_attempts(work: Work) -> None:
    """All of them commit together. A repeat finds the worktrees that a crash left."""
    engine, session, agent = work.engine, work.session, work.agent
    request, sender, models = agent.queue[0], await _sender(work), _tries(work).models
    project = await engine.roster.of(session.project)
    stem = agent.name[: MAX_NAME_CHARS - MAX_SUFFIX_CHARS].strip()
    tools = agent.profile.prompt.tools.keys() - {"preguntar"}  # nobody would answer
    kind = profiles.type_named(sender, agent.profile.type)
    common = await profiles.profile(engine, sender, kind, agent.profile.folder, tools)

    home = str(engine.home.folder)
    labels = [f"{stem}-try{n}-{session.id}-{request.id}" for n in range(1, len(models) + 1)]

    def profile(name: str, own: worktree.Worktree, model: Model) -> Profile:
        intro = prompts.attempt(name, session.project_name, request.check)
        made = replace(common, folder=own.folder, branch=own.branch, check=request.check)
        return replace(made, intro=intro, model=model if agent.native else None)

    free = (name for n in count(1) if key(name := f"{stem}-try{n}") not in project)
    with project.promising(list(islice(free, len(models)))) as names:
        making = (worktree.create(home, common.folder, label, sender.env) for label in labels)
        made = await worktree.all_or_none(home, labels, making)
        for name, one in zip(names, map(profile, names, made, models), strict=True):
            engine.submit(session, e.DelegationSpawned(agent.name, "", one, agent=name))
            task = e.RequestReceived(
                request.text, sender=agent.name, attachments=request.attachments, agent=name
            )
            engine.submit(session, task)


async def check(work: Work, effect: CheckAttempt) -> None:
    """On the project as it is, with the attempt's work merged in if there is one."""
    sender, request, into = await _sender(work), work.agent.queue[0], work.agent.profile.folder
    event = e.AttemptChecked(request.id, effect.attempt, agent=work.agent.name)
    home, job = str(work.engine.home.folder), _job(work, effect.attempt)
    try:
        if effect.attempt:
            planned, files_were = await _plan(work, sender, effect.attempt)
            context = Context(into, home, job, sender.env, deny=request.terms.deny)
            needs = await asyncio.to_thread(integrar.needs_of, planned.changes, context)
            guarded = tuple(need.subject for need in needs if need.guard)
            event = replace(event, changes=planned.changes, guarded=guarded, files_were=files_were)
            found = await off_loop(tampered, Store(home), into, request.check, planned.changes)
            event = replace(event, tampered=found)
        async with TrialFolder(home, sender, into, job) as trial:
            ran = await trial.check_files(request.check, changes=event.changes)
        event = replace(event, exit=ran.exit, output=ran.output)
    except Expected as error:
        event = replace(event, problem=sender.masked(str(error)))
    work.engine.submit(work.session, event)


async def integrate(work: Work, effect: IntegrateAttempt) -> None:
    engine, session, agent = work.engine, work.session, work.agent
    attempt, job = _agent(work, effect.attempt), _job(work, effect.attempt)
    folder, into = attempt.profile.folder, agent.profile.folder
    event = e.AttemptIntegrated(effect.request, effect.attempt, agent=agent.name)
    has_begun = await off_loop(worktree.has_begun, folder, into, job)
    try:
        if not has_begun:
            _, files_are = await _plan(work, await _sender(work), effect.attempt)
            if files_are != _tries(work).attempts[effect.attempt].files_were or work.stop.is_set():
                engine.submit(session, replace(event, stale=True))
                return
        done = await worktree.integrate(folder, into, job, seq=engine.log.seq)
    except merge.Conflict:
        if has_begun:
            raise
        engine.submit(session, replace(event, stale=True))
        return
    changed = e.FilesChanged("integrate", done.changes, effect.request, agent=agent.name)
    engine.submit(session, changed)
    paths = tuple(change.path for change in done.changes)
    engine.submit(session, replace(event, paths=paths, summary=integrar.summary(attempt, done)))


async def _plan(work: Work, sender: Sender, attempt: int) -> tuple[worktree.Integration, str]:
    """With it, a name for the merged files, which changes if either side does."""
    into = work.agent.profile.folder
    stamps = await off_loop(worktree.stamps, str(work.engine.home.folder), into, sender.env)
    planned = await worktree.plan_integration(_agent(work, attempt).profile.folder, into)
    return planned, blob_id(stamps + encode(planned.changes))


async def _sender(work: Work) -> Sender:
    return await work.engine.senders.get(work.agent.queue[0].terms.sender)


def _tries(work: Work) -> Tries:
    tries = work.agent.queue[0].tries
    assert tries is not None
    return tries


def _agent(work: Work, attempt: int) -> Agent:
    return work.session.agents[work.session.requests[attempt].agent]


def _job(work: Work, attempt: int) -> str:
    return f"{work.session.id}-{work.agent.queue[0].id}-{attempt}"
