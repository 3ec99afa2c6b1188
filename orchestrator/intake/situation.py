"""Where an agent is as a request starts: one line for each topic, and later only what changed.

It goes into the messages, never the system prompt, which agents share in the server's cache.
"""

import asyncio
import os
import platform
import time
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice

from events.rule import DeniedPaths, denied_paths
from events.values import Terms
from events.words import some
from orchestrator.engine.senders import Sender
from orchestrator.intake.overview import overview
from projections.state.session import Agent, Session
from projections.views.display import brief
from tools.files.secrets import is_secret_file
from tools.git import changes
from tools.git.run import off_loop
from tools.sandbox import bwrap
from tools.tool import ToolError

MAX_ENTRIES = 40
MAX_SCANNED_ENTRIES = 2000
MAX_CACHED_LISTINGS = 8
MAX_CHANGED_FILES = 15
MAX_TEAMMATES = 10
MAX_RULES = 10
MAX_GIT_SECONDS = 1.0
LOCAL_SETTINGS = ("ports", "pass_env", "readable", "writable")  # they mean this machine
VIRTUAL_ENVIRONMENTS = (".venv", "venv", "env")
# For a topic that the agent was told of, and that no longer applies.
GONE = {
    "subfolder": "The user sent this from the root.",
    "branch": "This is not a git repository.",
    "venv": "There is no virtual environment.",
    "check": "There is no check.",
    "team": "Nobody else is at work.",
}

# By folder. Colleagues that start together share one look.
_looking: dict[str, asyncio.Future[list[tuple[str, str]]]] = {}


async def news(session: Session, agent: Agent, sender: Sender) -> dict[str, str]:
    """An outside program looks at its folder itself, and is told only of the request."""
    request, topics = agent.queue[0], {}
    if agent.native:
        topics = await _place(agent, sender)
        if agent.profile.remote:
            topics["folder"] = _on_worker(request.terms, sender)
    if sender.subfolder:
        topics["subfolder"] = f"The user sent this from the subfolder {brief(sender.subfolder)}."
    if request.check:
        topics["check"] = f"When you finish, this check runs, and must pass: {request.check}"
    if request.terms.unattended:
        topics["unattended"] = (
            "Unattended: no person will answer. Decide, and say what you assumed."
        )
    elif "unattended" in agent.situation:
        topics["unattended"] = "A person can answer again."
    if request.parent and not request.origin.tries and (others := _teammates(session, agent)):
        topics["team"] = others
    topics = {topic: GONE[topic] for topic in GONE if topic in agent.situation} | topics
    lines = {topic: _fit(line, sender) for topic, line in topics.items()}
    return {topic: line for topic, line in lines.items() if agent.situation.get(topic) != line}


def _fit(line: str, sender: Sender) -> str:
    return sender.masked(line).encode(errors="replace").decode()


def look_ahead(sender: Sender) -> None:
    """For a request that will begin at once: git runs while the rest of it is made."""
    sender.looks[sender.project] = _look_at(sender.project, sender)


async def _place(agent: Agent, sender: Sender) -> dict[str, str]:
    folder, terms = agent.profile.folder, agent.queue[0].terms
    denied = denied_paths(terms.deny, "read", terms.path_tools)
    ahead = sender.looks.pop(folder, None)
    looking = ahead if ahead and agent.is_new else _look_at(folder, sender)
    topics, permission = await asyncio.to_thread(
        lambda: (_on_disk(folder, sender, denied), _permission(agent, sender))
    )
    if looking and "branch" in topics:
        try:
            files = await asyncio.wait_for(asyncio.shield(looking), MAX_GIT_SECONDS)
            topics["changes"] = f"Uncommitted: {_changed(files, denied)}"
        except (TimeoutError, ToolError):
            topics["changes"] = "Uncommitted: not known; see git status."
    return topics | {"permission": permission}


def _on_worker(terms: Terms, sender: Sender) -> str:
    """Its folder here is only a copy, whose path means nothing there."""
    line = "Root: a clone on another machine, so use relative paths. No `fondo` or `fuera` there."
    if not terms.setup:
        line += " It has no ignored files, such as dependencies."
    if unused := [name for name in LOCAL_SETTINGS if getattr(sender.settings, name)]:
        line += f" These settings of the user's do not apply: {', '.join(unused)}."
    if sender.skill_folders:
        line += " Skills outside the project can be read with leer, but commands lack their files."
    return line


def _look_at(folder: str, sender: Sender) -> asyncio.Future[list[tuple[str, str]]] | None:
    def forget(done: asyncio.Future[list[tuple[str, str]]]) -> None:
        del _looking[folder]
        if not done.cancelled():
            done.exception()  # those who waited may have left

    if not os.path.lexists(f"{folder}/.git"):
        return None
    if folder not in _looking:
        _looking[folder] = asyncio.ensure_future(off_loop(changes.uncommitted, folder, sender.env))
        _looking[folder].add_done_callback(forget)
    return _looking[folder]


def _on_disk(folder: str, sender: Sender, denied: DeniedPaths) -> dict[str, str]:
    topics = {"folder": f"Root: {folder} ({_system()})", "date": f"Date: {time.strftime('%F')}"}
    with suppress(OSError):
        topics["tree"] = f"It holds: {_entries(folder, denied)}"
    for top in dict.fromkeys((sender.subfolder, "")):
        for name in VIRTUAL_ENVIRONMENTS:
            path = os.path.join(top, name)
            if os.path.isfile(f"{folder}/{path}/pyvenv.cfg") and _may_name(f"{path}/", denied):
                topics.setdefault("venv", _environment(folder, path, sender))
    with suppress(OSError, ToolError):
        if branch := changes.branch(folder):
            topics["branch"] = f"Branch: {brief(branch)}"
    return topics


@cache
def _system() -> str:
    return f"{platform.system().replace('Darwin', 'macOS')} {platform.machine()}"


def _may_name(path: str, denied: DeniedPaths) -> bool:
    """A folder's path ends with a slash."""
    if path.endswith("/"):
        return not denied.covers_all_in(path[:-1])
    return not (is_secret_file(path) or denied.covers(path))


def _entries(folder: str, denied: DeniedPaths) -> str:
    with os.scandir(folder) as entries:
        names = [
            f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
            for entry in islice(entries, MAX_SCANNED_ENTRIES)
            if entry.name != ".git"
        ]
    return _summary("\0".join(names), denied)


@lru_cache(MAX_CACHED_LISTINGS)
def _summary(listing: str, denied: DeniedPaths) -> str:
    """The names come as one text, which takes little memory to keep."""
    names = [name for name in listing.split("\0") if name and _may_name(name, denied)]
    names = overview(names, MAX_ENTRIES)
    return some([brief(name, 60) for name in names], MAX_ENTRIES) or "nothing"


def _changed(files: list[tuple[str, str]], denied: DeniedPaths) -> str:
    named = [f"{how} {brief(path)}" for how, path in files if _may_name(path, denied)]
    return some(named, MAX_CHANGED_FILES) or "nothing"


def _environment(folder: str, path: str, sender: Sender) -> str:
    if f"{folder}/{path}/bin" in sender.env.get("PATH", "").split(os.pathsep):
        return f"Virtual environment: {path}, on PATH."
    return f"Virtual environment: not on PATH, so run {path}/bin/python."


def _permission(agent: Agent, sender: Sender) -> str:
    request = agent.queue[0]
    terms = request.terms
    if terms.plan or request.origin.line:
        return "You may only read."
    asks = _asks(terms, unconfined=sender.settings.sandbox == "on" and bool(bwrap.problem()))
    if sender.settings.writable:
        asks.append(f"edits in {', '.join(sender.settings.writable)}")
    lead = "These are denied" if terms.unattended else "These wait for a person"
    line = f"{lead}: {'; '.join(asks)}."
    if terms.allow:
        line += f" Allowed even so: {some(list(terms.allow), MAX_RULES)}."
    return line


def _asks(terms: Terms, *, unconfined: bool) -> list[str]:
    asks = [] if terms.yes or terms.edits else ["edits"]
    if unconfined:
        return [*asks, "every command", "secret files"]
    if not terms.yes:
        return [*asks, "commands that do more than read", "secret files"]
    discarding = "git stash, reset, restore or clean over changes that are not yours"
    return ["the network (red)", "leaving the sandbox (fuera)", "secret files", discarding]


def _teammates(session: Session, agent: Agent) -> str | None:
    above = agent.chain
    working = (
        other
        for other in session.agents.values()
        if other.queue and not other.subagent_of and other not in above
    )
    others = list(islice(working, MAX_TEAMMATES + 1))
    if not others:
        return None
    lines = ["Also at work; leave their parts to them:"]
    for other in others[:MAX_TEAMMATES]:
        where = "" if other.profile.folder == agent.profile.folder else " (in another copy)"
        lines.append(f"- {other.name}{where}: {brief(other.queue[0].text, 100)}")
    if len(others) > MAX_TEAMMATES:
        lines.append("- and others: mirar lists them")
    return "\n".join(lines)
