"""Finds what the sandbox must hide or freeze in a project.

A folder is listed again only when it has changed, so a scan costs one `stat` a folder.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from pathspec import GitIgnoreSpec

from events.rule import DeniedPaths
from tools.files.secrets import is_secret_file
from tools.tool import Context

# Other people's code: large, and its keys are test data that its own programs need.
DEPENDENCIES = {"node_modules", "site-packages", "__pycache__"}
SETTLED_NS = 2_000_000_000  # a folder changed more recently may change again in the same tick
MAX_CACHED_PROJECTS = 64
# Commands have their own of these, or what passes for a secret there is a public certificate.
SYSTEM = {"/dev", "/etc", "/nix", "/proc", "/run", "/snap", "/sys", "/tmp", "/usr"}
MAX_OUTSIDE_ENTRIES = 20_000
MAX_OUTSIDE_SECRETS = 500


@dataclass
class Found:
    """Absolute paths."""

    secret: list[str] = field(default_factory=list)  # files
    hidden: list[str] = field(default_factory=list)  # a deny rule forbids reading them
    frozen: list[str] = field(default_factory=list)  # a deny rule forbids changing them
    repositories: list[str] = field(default_factory=list)  # every `.git`


def scan(folder: str, context: Context) -> Found:
    """Blocking."""
    found = _scanner(folder, context.denied("read"), context.denied("change"), context.home).scan()
    passed = GitIgnoreSpec.from_lines(context.pass_files)
    found.secret = [path for path in found.secret if not passed.match_file(path[len(folder) :])]
    return found


def secrets_under(paths: list[str], project: str) -> tuple[list[str], bool]:
    """Blocking. The nearest secret files under paths outside the project, and if that is all."""
    pending = [path for path in paths if "/".join(path.split("/")[:2]) not in SYSTEM]
    found = [path for path in pending if is_secret_file(path) and os.path.isfile(path)]
    skipped, room = {project, *SYSTEM}, MAX_OUTSIDE_ENTRIES
    for folder in pending:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (room := room - 1) < 0 or len(found) >= MAX_OUTSIDE_SECRETS:
                    return found, False
                if not entry.is_dir(follow_symlinks=False):
                    found += [entry.path] * is_secret_file(entry.path)
                elif entry.name not in (".git", *DEPENDENCIES) and entry.path not in skipped:
                    pending.append(entry.path)
    return found, True


class _Scanner:
    def __init__(
        self, folder: str, unreadable: DeniedPaths, unwritable: DeniedPaths, skip: str
    ) -> None:
        self.folder, self.skip = folder, skip
        self.unreadable, self.unwritable = unreadable, unwritable
        named = " ".join(unreadable.patterns + unwritable.patterns).lower()
        self.pruned = {name for name in DEPENDENCIES if name not in named}
        self.listings: dict[str, tuple[tuple[int, int], list[str], Found | None]] = {}

    def scan(self) -> Found:
        total, listings, folders = Found(), {}, [self.folder]
        settled = time.time_ns() - SETTLED_NS
        for folder in folders:
            try:
                status = os.lstat(folder)
                stamp, listing = (status.st_ino, status.st_ctime_ns), self.listings.get(folder)
                if not listing or listing[0] != stamp:
                    listing = (stamp, *self._list(folder))
            except PermissionError:  # a command could open it up with chmod
                total.hidden.append(folder)
                continue
            except OSError:
                continue
            if status.st_ctime_ns < settled:
                listings[folder] = listing
            folders += listing[1]
            if found := listing[2]:
                total.secret += found.secret
                total.hidden += found.hidden
                total.frozen += found.frozen
                total.repositories += found.repositories
        self.listings = listings
        return total

    def _list(self, folder: str) -> tuple[list[str], Found | None]:
        found, folders, start = Found(), [], len(self.folder) + 1
        all_frozen = self.unwritable.covers_all_in(folder[start:])
        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder, path = entry.is_dir(follow_symlinks=False), entry.path
                name = path[start:]
                if _is_denied(self.unreadable, name, is_folder):
                    found.hidden.append(path)
                    continue
                if not all_frozen and _is_denied(self.unwritable, name, is_folder):
                    found.frozen.append(path)
                if entry.name == ".git":
                    found.repositories.append(path)
                elif not is_folder:
                    found.secret += [path] * is_secret_file(name.lower())
                elif entry.name not in self.pruned and path != self.skip:
                    folders.append(path)
        if all_frozen and folder == self.folder:
            found.frozen.append(folder)
        return folders, found if found != Found() else None


_scanner = lru_cache(MAX_CACHED_PROJECTS)(_Scanner)


def _is_denied(denied: DeniedPaths, path: str, is_folder: bool) -> bool:
    if not denied.patterns:
        return False
    return denied.covers_all_in(path) if is_folder else denied.covers(path)
