"""What a session leaves in the state folder besides its events and its files' versions."""

import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from events.home.files import bytes_under, remove_tree
from events.home.listing import matching, modified_at
from events.home.paths import Home
from tools.history import worktree
from tools.history.keeper.remade import is_remade
from tools.jobs.job import Job, jobs_in
from tools.sandbox import known
from tools.tool import ToolError
from tools.upkeep import private_home

# Whatever belongs to one agent or call is named `SESSION-...`, and lies in one of these.
PLACES = ("tmp/", "jobs/", "background/", "launcher/refused-")
FORGOTTEN = "forgotten"  # in a private home whose caches lost files to `forget`
UNUSED_HOME_SECONDS = 7 * 86_400
MAX_CACHE_BYTES = 10 << 30  # of all private homes


def temporary(home: Home) -> dict[str, list[Path]]:
    """By session."""
    patterns = [(place, "*-*") for place in PLACES]
    patterns += (("worktrees/", f"*-*-{worktree.TRIAL}{end}") for end in ("", ".*"))
    found: dict[str, list[Path]] = {}
    for place, pattern in patterns:
        for path in sorted(home.folder.glob(place + pattern)):
            name = path.name.removeprefix(os.path.basename(place))
            found.setdefault(_session_in(name), []).append(path)
    return found


def _session_in(name: str) -> str:
    return name.partition("-")[0]


def unused_homes(home: Home) -> list[Path]:
    """Projects' private home folders, which hold caches. Each command marks its own as used."""
    since = time.time() - UNUSED_HOME_SECONDS
    if _all_running(home):
        return []
    old = {path for path, at in modified_at(home.folder.glob("homes/*")).items() if at < since}
    return sorted(old.union(forgotten_homes(home)))


def forgotten_homes(home: Home) -> list[Path]:
    return [mark.parent for mark in home.folder.glob(f"homes/*/{FORGOTTEN}")]


def trim_caches(home: Home, limit: int = MAX_CACHE_BYTES) -> None:
    """Blocking. Empties private homes' caches, least recently used first, until the rest fit."""
    homes = modified_at(home.folder.glob("homes/*"))
    sizes = {private: sum(map(bytes_under, _caches(private))) for private in homes}
    total = sum(sizes.values())
    for private in homes:
        if total <= limit or _all_running(home):
            return
        # Moved first, so that a command that starts now finds no half of one.
        trash = Path(tempfile.mkdtemp(prefix="trash-", dir=private))
        for number, cache in enumerate(_caches(private)):
            with suppress(OSError):
                cache.rename(trash / str(number))
        for old in private.glob("trash-*"):
            remove_tree(old)
        total -= sizes[private]


def _caches(private: Path) -> list[Path]:
    """Commands write here, so a path that goes through a link is none of them."""
    names = ("caches", *(f"home/{name}" for name in (".cache", *known.CACHES)))
    outermost = (private.resolve() / name for name in names if not name.startswith("home/.cache/"))
    return [path for path in outermost if path.is_dir() and path.resolve() == path]


def _all_running(home: Home) -> list[Job]:
    jobs = (*jobs_in(str(home.folder)), *jobs_in(str(home.folder), background=True))
    return [job for job in jobs if job.running]


def running(home: Home) -> dict[str, list[Job]]:
    """Each session's background commands, which outlive its requests."""
    found: dict[str, list[Job]] = {}
    for job in jobs_in(str(home.folder), background=True):
        if job.running:
            found.setdefault(_session_in(job.folder.name), []).append(job)
    return found


def work_in(folder: str, undone: worktree.Undone | None = None) -> str | None:
    """Why removing a worktree would lose something."""
    try:
        if worktree.has_news(folder):
            return "it has work that was not integrated"
        if undone and os.path.isdir(folder) and worktree.was_taken_back(folder, undone):
            return "it has work that an undo took back out"
        if others := [path for path in worktree.uncommitted(folder) if _has_value(folder, path)]:
            return f"it has files that no integration brings, such as {others[0]}"
    except (ToolError, OSError) as error:
        return f"its work cannot be read: {error}"
    return None


def erase(home: Home, spans: Mapping[str, tuple[float, float]]) -> None:
    """No daemon may be running. `spans` says when each session began and ended."""
    jobs = running(home)
    for job in (job for session in spans for job in jobs.get(session, [])):
        job.end("stopped")
        job.join()
    paths = temporary(home)
    for session, (first, last) in spans.items():
        _erase(home, session, paths.get(session, []), first, last)


def _erase(home: Home, session: str, paths: list[Path], first: float, last: float) -> None:
    ends = matching(home.folder, f"background/{session}-*/*")  # such a command outlives the events
    last = max([last, *modified_at(ends).values()])
    undos = home.folder.glob(f"history/tmp/undo-{session}-*")
    for path in (*paths, *undos, home.indexes):
        remove_tree(path)
    for private in list(home.folder.glob("homes/*")):
        if not (own := list(private.glob(f"*agents/{session}-*"))):
            continue
        for path in own:
            remove_tree(path)
        # Its commands may have written anywhere in the project's private home.
        others = {_session_in(agent.name) for agent in private.glob("agents/*")}
        if any(_session_in(job.folder.name) in others for job in _all_running(home)):
            (private / FORGOTTEN).touch()
            private_home.clear(private, int(first * 1e9), int(last * 1e9))
        else:
            remove_tree(private)
    for intent in home.folder.glob("integrations/*"):
        if f'"{session}"'.encode() in intent.read_bytes():
            intent.unlink()
    if home.daemon_log.exists():  # in place, since a service manager may hold it open
        lines = home.daemon_log.read_bytes().splitlines(keepends=True)
        home.daemon_log.write_bytes(b"".join(n for n in lines if session.encode() not in n))


def _has_value(folder: str, path: str) -> bool:
    if not path.endswith("/"):
        return True
    inside = os.listdir(os.path.join(folder, path))
    if is_remade(folder, path.removesuffix("/"), set(inside), ""):
        return False
    paths = (f"{path}{name}" for name in inside)
    return any(_has_value(folder, f"{p}/" if _is_folder(folder, p) else p) for p in paths)


def _is_folder(folder: str, path: str) -> bool:
    return Path(folder, path).is_dir() and not Path(folder, path).is_symlink()
