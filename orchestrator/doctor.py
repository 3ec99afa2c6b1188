"""What is wrong with a set-up and how to fix it. It needs no daemon, and changes nothing.

`orq doctor` runs this module as a program, which prints its findings as JSON.
"""

import asyncio
import os
import shutil
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import msgspec

from events.home.files import bytes_under
from events.home.paths import Home, project_of
from events.log import find
from events.log.reader import Reader
from events.log.schema import LogError
from orchestrator.engine import indexed
from orchestrator.errors import BadInput, Refused
from orchestrator.models import probe
from orchestrator.models.choice import check_budget, choice_of, server_for
from orchestrator.models.client import Models
from orchestrator.settings.inventory import inventory
from orchestrator.settings.load import Setup, limit_bytes, load
from orchestrator.settings.saved import saved_rules
from orchestrator.settings.types import program_path
from orchestrator.telemetry import switch as otel
from projections.views.display import size
from projections.wire.settings import Finding, Health
from tools.files.search.listing import ripgrep
from tools.files.secrets import mask, secret_values
from tools.git import run as git
from tools.sandbox import bwrap
from tools.tool import ToolError

LOW_DISK_BYTES = 500_000_000
MAX_CHECKED_LOG_BYTES = 500_000_000
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
APPARMOR_CURE = """AppArmor keeps bubblewrap from making namespaces. To allow it alone:
  sudo apt install apparmor-profiles
  sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""
EXTRAS = {
    "canvas": "trame_xterm",
    "mcp": "mcp",
    "acp": "acp",
    "openai": "openai",
    "voice": "faster_whisper",
    "workers": "temporalio",
}

Said = Iterator[tuple[Health, str]]


@dataclass
class Installation:
    home: Home
    project: str
    env: Mapping[str, str]
    setup: Setup = field(default_factory=Setup)  # the defaults, until the settings have loaded


def examine(home: Home, project: str, env: Mapping[str, str]) -> list[Finding]:
    installation, findings = Installation(home, project, env), []
    for name, check in CHECKS.items():
        try:
            for state, text in check(installation):
                findings.append(Finding(name, state, text))
        except (Refused, ToolError, LogError, OSError) as error:
            findings.append(Finding(name, "error", str(error)))
    secrets = secret_values(env)
    for finding in findings:
        finding.text = mask(finding.text, secrets).encode(errors="replace").decode()
    return findings


def _settings(installation: Installation) -> Said:
    installation.setup = load(installation.home, installation.project, installation.env, {})
    rules = saved_rules(installation.home, installation.project)
    yield "ok", f"{len(installation.setup.sources)} set; rules saved by `always`: {len(rules)}"
    for warning in installation.setup.warnings:
        yield "warning", warning


def _project(installation: Installation) -> Said:
    users = os.path.realpath(installation.env.get("HOME") or os.path.expanduser("~"))
    if os.path.commonpath([users, installation.project]) == installation.project:
        yield (
            "warning",
            f"{installation.project} holds your home folder. Run orq in a project's folder.",
        )
    else:
        yield "ok", installation.project


def _files(installation: Installation) -> Said:
    if not installation.setup.types:  # the settings did not load
        return
    home, project, env = installation.home, installation.project, installation.env
    for line in inventory(home, project, env, installation.setup):
        yield "ok", line


def _model(installation: Installation) -> Said:
    setup, settings = installation.setup, installation.setup.settings
    names = (
        settings.model.name,
        settings.subagent.model,
        settings.model.fallback,
        *settings.models,
    )

    async def examine_one(models: Models, name: str) -> list[tuple[Health, str]]:
        chosen = choice_of(setup, name)
        try:
            server = server_for(setup, installation.env, chosen.alias, "")
            state, text = await probe.examine(models, server, chosen.spec.id)
            if state != "ok":
                return [(state, text)]
            described = await models.describe(chosen, server)
            check_budget(setup, described.model, server)
        except BadInput as error:
            return [("error", str(error))]
        return [(state, text), *(("warning", note) for note in described.notes)]

    async def examine_all() -> list[list[tuple[Health, str]]]:
        models = Models()
        try:
            return await asyncio.gather(
                *(examine_one(models, n) for n in dict.fromkeys(names) if n)
            )
        finally:
            await models.close()

    for found in asyncio.run(examine_all()):
        yield from found


def _sandbox(installation: Installation) -> Said:
    if installation.setup.settings.sandbox == "off":
        yield "warning", "Commands can reach all that you can. `orq config sandbox on` fixes it."
    elif problem := bwrap.problem():
        yield "warning", f"Every command will ask: {problem}"
        if bwrap.program("bwrap") and _apparmor_restricts():
            yield "warning", APPARMOR_CURE
    else:
        yield "ok", bwrap.program("bwrap")


def _apparmor_restricts() -> bool:
    try:
        return APPARMOR_SWITCH.read_text().strip() == "1"
    except OSError:
        return False


def _git(installation: Installation) -> Said:
    yield "ok", git.program(installation.env.get("PATH", os.defpath))


def _search(_: Installation) -> Said:
    yield "ok", ripgrep()


def _log(installation: Installation) -> Said:
    path, version = installation.home.log, f"SQLite {sqlite3.sqlite_version}"
    if not path.exists():
        yield "ok", f"none yet; {version}"
        return
    stored = path.stat().st_size
    with closing(Reader(path)) as reader:
        last = reader.last_seq()
        whole = stored > MAX_CHECKED_LOG_BYTES or reader.query("PRAGMA quick_check(1)") == [("ok",)]
        stale = whole and not indexed.is_sound(reader)
    if whole:
        yield "ok", f"{path}: {size(stored)}, up to event {last:,}; {version}"
    else:
        yield "error", f"{path} is damaged. Stop the daemon, then restore a backup or move it away."
    if stale:
        yield (
            "warning",
            "The index is out of date. The daemon rebuilds it, and nothing is lost.",
        )


def _history(installation: Installation) -> Said:
    home, limit = installation.home, limit_bytes(installation.home)
    stored = bytes_under(home.folder / "history")
    worktrees = size(bytes_under(home.folder / "worktrees"))
    sizes = f"{size(stored)} of file versions, of at most {size(limit)}; {worktrees} of worktrees"
    if stored > limit:
        advice = "Large files are not being kept. Run `orq gc`, or raise history.limit_mb."
        yield "warning", f"{sizes}. {advice}"
    else:
        yield "ok", sizes
    try:
        with closing(Reader(home.log)) as reader:
            has_agents = bool(find.agents(reader, installation.project))
            moved = [] if has_agents else find.moved_to(reader, installation.project)
            views = indexed.read_views(reader, installation.project)[0] if has_agents else []
    except LogError:  # there is none yet, or the check of the log has said what is wrong
        return
    for advice in moved:
        yield "warning", advice
    strays = [v.name for v in views if v.branch and not Path(v.folder).is_relative_to(home.folder)]
    if strays:
        yield (
            "warning",
            f"The worktrees of {', '.join(strays)} belong to another state folder. To move orq's "
            "state, run `orq backup` with the old ORQ_HOME and `orq restore` with a new one.",
        )


def _disk(installation: Installation) -> Said:
    folder = next(
        f for f in (installation.home.folder, *installation.home.folder.parents) if f.exists()
    )
    free = shutil.disk_usage(folder).free
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield "error", f"{folder} is not a folder that you can write. Set ORQ_HOME to one."
    elif free < LOW_DISK_BYTES:
        yield "warning", f"Only {size(free)} are free under {folder}. Make room for the log."
    else:
        yield "ok", f"{size(free)} free"


def _servers(installation: Installation) -> Said:
    async def connect() -> tuple[int, list[str]]:
        from orchestrator.mcp.tools import McpTools

        servers = McpTools(installation.home)
        try:
            tools, warnings = await servers.tools(
                installation.setup.servers,
                installation.project,
                installation.env,
                installation.setup.settings.allow,
            )
        finally:
            await servers.close()
        return len(tools), warnings

    if installation.setup.servers:
        count, warnings = asyncio.run(connect())
        if count or not warnings:
            yield "ok", f"tools from {', '.join(installation.setup.servers)}: {count}"
        for warning in warnings:
            yield "warning", warning


def _programs(installation: Installation) -> Said:
    found, absent = [], []
    for name, kind in installation.setup.types.items():
        if not kind.program:
            continue
        if program_path(kind.program[0], installation.project, installation.env):
            found.append(name)
        elif kind.install:
            absent.append(f"{name} (`{kind.install}`)")
        else:
            yield "warning", f"The type {name} runs {kind.program[0]}, which was not found."
    yield "ok", f"installed: {', '.join(found) or 'none'}; absent: {', '.join(absent) or 'none'}"


def _workers(installation: Installation) -> Said:
    if (settings := installation.setup.settings.workers).address:
        from orchestrator.workers.dispatch.doctor import check

        yield from check(settings, installation.project, installation.env)


def _extras(installation: Installation) -> Said:
    found = [extra for extra, module in EXTRAS.items() if find_spec(module)]
    if not otel.obstacle({}):
        found.append("otel")
    missing = [extra for extra in (*EXTRAS, "otel") if extra not in found]
    yield "ok", f"installed: {', '.join(found) or 'none'}; absent: {', '.join(missing) or 'none'}"
    variables = otel.variables(installation.home, installation.env)
    if otel.wanted(variables) and (why := otel.obstacle(variables)):
        yield "warning", why


# In order: the later ones use the settings that the first loads.
CHECKS: dict[str, Callable[[Installation], Said]] = {
    "settings": _settings,
    "project": _project,
    "files": _files,
    "model": _model,
    "sandbox": _sandbox,
    "git": _git,
    "search": _search,
    "log": _log,
    "history": _history,
    "disk": _disk,
    "mcp": _servers,
    "programs": _programs,
    "workers": _workers,
    "extras": _extras,
}

if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(examine(Home(), project_of("."), os.environ)))
