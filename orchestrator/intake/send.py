"""From what the user sent to a request in the log: which project, whose settings, which agent."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from events.home.paths import Home
from events.kinds import AgentOpened, NoteAdded, RequestReceived
from events.log import find
from events.values import Attachment, Profile, Prompt, Terms
from events.words import some
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput, Malformed, Unknown
from orchestrator.intake import attachments, lookup, profiles, prompts, situation, slash, tries
from orchestrator.models.choice import check_budget
from orchestrator.rules import free
from orchestrator.rules.limits import task_problem
from orchestrator.settings.load import load
from orchestrator.settings.types import AgentType
from projections.state import names
from projections.state.requests import checksum, in_mode, mode_of
from projections.state.session import Agent, Request, Session
from projections.views.display import brief
from projections.wire.api import MAX_KEY_CHARS, Accepted, AgentView, Send
from tools.files.paths import within
from tools.git.run import off_loop
from tools.history import worktree
from tools.tool import ToolError

LIMITS = ("budget", "max_turns", "max_tokens", "timeout", "check", "unattended")
Attached = tuple[Attachment, ...]
Vet = Callable[[Engine, Sender, Profile], Awaitable[None]]  # may refuse to send to a program


async def sender_in(
    engine: Engine, project: str, env: dict[str, str], flags: Mapping[str, Any]
) -> Sender:
    return await asyncio.to_thread(_read_sender, engine.home, project, env, flags)


@asynccontextmanager
async def dropping_if_refused(engine: Engine, terms: Terms) -> AsyncIterator[None]:
    try:
        yield
    except Exception:
        engine.senders.drop(terms.sender)
        raise


async def send(engine: Engine, order: Send, vet: Vet) -> Accepted:
    if problem := task_problem(order.text):
        raise Malformed(problem)
    if len(order.key) > MAX_KEY_CHARS:
        raise Malformed(f"The key is over {MAX_KEY_CHARS} characters.")

    def read(path: str) -> tuple[Sender, Attached]:
        sender = _read_sender(engine.home, path, order.env, order.settings)
        sender.subfolder = _subfolder(order.folder, path)
        return sender, attachments.prepare(order.attachments, sender)

    project, name, (sender, attached) = await lookup.locate_and_read(
        engine, order.folder, order.agent, read
    )
    order = replace(order, agent=name, text=sender.masked(order.text))
    async with project.sending(order.key):
        keyed = partial(engine.reader.keyed, project.path, order.key)
        if order.key and (first := await engine.glance(keyed)):
            return _repeat(await engine.session(first[0]), first[1], order, attached)
        command = None if order.compact else slash.invoked(order.text, sender)
        if command:
            attached = (*attached, await slash.apply(command, sender, str(engine.home.folder)))
        tries.check_order(order, sender)
        accepted = await _steer(engine, project, sender, order, attached)
        if not accepted:
            accepted = await _request(engine, project, sender, order, attached, vet)
        await engine.log.flushed()
    warnings = list(sender.setup.warnings)
    if accepted.created and order.worktree:
        warnings += await off_loop(_left_out, project.path, order.env)
    if accepted.created and len(project.agents) == 1:
        warnings += await asyncio.to_thread(find.moved_to, engine.reader, project.path)
    return replace(accepted, warnings=warnings)


async def open_session(
    engine: Engine,
    project: Project,
    name: str,
    profile: Profile,
    isolated_for: Sender | None = None,
    commit: str | None = None,
) -> Session:
    """Opens an agent for the user. It commits together with whatever the caller submits next."""
    generated = not name
    with project.promising([name]) as [name]:
        id = await engine.unused_id()
        profile = replace(profile, intro=prompts.intro(name, project.name))
        if isolated_for:
            home, env = str(engine.home.folder), isolated_for.env
            own = await worktree.create(home, project.path, f"{name}-{id}", env, commit=commit)
            profile = replace(profile, folder=own.folder, branch=own.branch)
        session = Session(id)
        engine.submit(session, AgentOpened(project.path, profile, generated, agent=name))
    return session


def _left_out(project: str, env: Mapping[str, str]) -> list[str]:
    try:
        paths = worktree.not_committed(project, env)
    except ToolError as error:
        return [f"The worktree lacks any uncommitted work, which could not be listed: {error}"]
    if not paths:
        return []
    return [f"The worktree starts from the current commit, without your work in: {some(paths)}."]


def _repeat(session: Session, number: int, order: Send, attached: Attached) -> Accepted:
    """A key joins only what it was first sent with: the old result is no answer to a new task."""
    first = session.requests[number]
    same_agent = not order.agent or names.key(order.agent) == names.key(first.agent)
    if not same_agent or session.keyed.get(order.key) != checksum(order.text, attached):
        raise BadInput(
            f"Nothing was sent: this key belongs to {first.agent}'s task {brief(first.text)!r}. "
            "Use another key."
        )
    return _accepted(session, first, joined=True)


async def _steer(
    engine: Engine, project: Project, sender: Sender, order: Send, attached: Attached
) -> Accepted | None:
    """With no request running, steering text is a request like any other."""
    if not order.steer or order.compact:
        return None
    if not order.agent:
        raise BadInput("Name the agent to steer.")
    session, agent = await lookup.loaded(engine, project.find(order.agent))
    request = free.steerable(agent)
    if not request:
        return None
    adds_denials = not set(sender.settings.deny) <= set(request.terms.deny)
    if adds_denials and sender.setup.sources.get("deny") == slash.SOURCE:
        raise BadInput(
            "A running request keeps its rules, so this command's disallowed-tools would not "
            "apply. Nothing was sent. Without --steer it waits its turn."
        )
    if flag := _unheeded(order, sender, request.terms):
        raise BadInput(
            f"A running request keeps its rules and limits. Steer without --{flag}, "
            "or cancel it and send again."
        )
    if unused := _ungranted(order, sender, request.terms):
        sender.setup.warnings.append(
            f"The running request keeps its rules and model, so it goes on without {some(unused)}."
        )
    note = NoteAdded(order.text, steer=True, key=order.key, attachments=attached, agent=agent.name)
    engine.submit(session, note)
    return _accepted(session, request, joined=True)


def _unheeded(order: Send, sender: Sender, terms: Terms) -> str:
    """A flag that the user counts on to restrict the request, and that it does not run under."""
    settings = sender.settings.model_copy(update={"check": sender.check})
    if order.settings.get("deny") and not set(settings.deny) <= set(terms.deny):
        return "deny"
    if order.mode and order.mode != mode_of(terms):
        return "mode"
    for name in LIMITS:
        if order.settings.get(name) is not None and getattr(settings, name) != getattr(terms, name):
            return name.replace("_", "-")
    return ""


def _ungranted(order: Send, sender: Sender, terms: Terms) -> list[str]:
    """What came with steering text and has no effect, though that puts nothing at risk."""
    command = slash.invoked(order.text, sender)
    granted = command.rules(sender, grants=True) if command else ()
    given = (*(order.settings.get("allow") or ()), *granted)
    unused = [f"allowing {rule}" for rule in given if rule not in (*terms.allow, *terms.imported)]
    if order.settings.get("yes") and not (order.mode or terms.yes):
        unused.append("--yes")
    model = order.settings.get("model.name")
    if model and model not in (terms.model.name, terms.model.alias):
        unused.append(f"changing to {model}")
    return unused


async def _request(
    engine: Engine, project: Project, sender: Sender, order: Send, attached: Attached, vet: Vet
) -> Accepted:
    kind = profiles.type_named(sender, order.type)
    known = _addressee(project, order, kind)
    existing = (await lookup.loaded(engine, known))[1] if known else None
    native = existing.native if existing else not kind.program
    if existing and existing.profile.program:
        await vet(engine, sender, existing.profile)
    elif kind.program and not existing:
        draft = Profile(Prompt("", {}), project.path, type=kind.name, program=kind.program)
        await vet(engine, sender, draft)
    if native and not (known or kind.isolated or order.worktree or order.tries):
        situation.look_ahead(sender)
    terms = await profiles.terms(engine, sender, needs_model=native)
    if order.mode:
        terms = in_mode(terms, order.mode)
    async with dropping_if_refused(engine, terms):
        if order.compact and not (known and order.agent):
            raise BadInput("Name an agent whose conversation is to be summarised.")
        named = await tries.named_models(engine, sender, order, native=native)
        session, agent, created = await _agent_for(engine, project, sender, order, kind)
        if own := agent.profile.model:
            check_budget(sender.setup, own, sender.server_for(own))
        recalled = agent.dismissed
        received = RequestReceived(
            order.text,
            terms=terms,
            key=order.key,
            attachments=attached,
            compacts=order.compact,
            tries=tries.in_turns(named or [agent.profile.model or terms.model], order.tries),
            agent=agent.name,
        )
        engine.submit(session, received)
    return _accepted(session, agent.queue[-1], created=created, recalled=recalled)


async def _agent_for(
    engine: Engine, project: Project, sender: Sender, order: Send, kind: AgentType
) -> tuple[Session, Agent, bool]:
    """Other sends go on during each `await`, so the choice is made again after it."""
    profile = None
    while True:
        if view := _addressee(project, order, kind):
            session, agent = await lookup.loaded(engine, view)
            if order.agent or free.is_free(session, agent):
                return session, agent, False
        elif not profile:
            profile = await profiles.profile(engine, sender, kind, project.path)
        elif order.agent and names.key(order.agent) in project:
            await asyncio.sleep(0.01)  # promised to an agent that is being opened
        else:
            isolated_for = sender if kind.isolated or order.worktree else None
            commit = "HEAD" if order.worktree else None
            session = await open_session(
                engine, project, order.agent, profile, isolated_for, commit
            )
            return session, session.first, True


def _addressee(project: Project, order: Send, kind: AgentType) -> AgentView | None:
    """The existing agent that gets the task. Nothing means a new one."""
    if not order.agent:
        is_new = order.new or order.worktree
        return None if is_new else free.newest_free(project.agents.values(), kind.name)
    if view := project.agents.get(names.key(order.agent)):
        if order.type and view.type != kind.name:
            raise BadInput(f"{view.name} is of type {view.type or 'orq'}. Choose another name.")
        if order.worktree and not view.branch:
            raise BadInput(f"{view.name} has no worktree of its own. Give --worktree a new agent.")
        return view
    if not order.new and (near := project.near(order.agent, chosen_only=True)):
        hint = f"Did you mean {' or '.join(near)}? --new creates {order.agent}."
        raise Unknown(f"There is no agent named {order.agent}, so nothing was sent. {hint}", near)
    return None


def _accepted(session: Session, request: Request, **how: Any) -> Accepted:
    return Accepted(session.id, request.agent, request.id, request.seq, **how)


def _read_sender(home: Home, project: str, env: dict[str, str], flags: Mapping[str, Any]) -> Sender:
    _check_project(home, project, env)
    return Sender(project=project, env=env, setup=load(home, project, env, flags))


def _subfolder(folder: str, project: str) -> str:
    if folder == project:
        return ""
    real = os.path.realpath(folder)
    return real.removeprefix(project).lstrip("/") if within(real, project) else ""


def _check_project(home: Home, project: str, env: Mapping[str, str]) -> None:
    if not os.path.isdir(project):
        raise Unknown(f"There is no folder {project}.")
    if within(os.path.realpath(env.get("HOME") or os.path.expanduser("~")), project):
        raise BadInput(
            f"{project} is or contains your home folder, so an agent there could reach all your "
            "files. Run orq in a project's folder, or name one with -C."
        )
    if within(project, str(home.folder)):
        raise BadInput(f"{project} is inside orq's own state. Run orq in the project's folder.")
