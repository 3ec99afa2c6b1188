"""`orq restore`: a working state folder from a backup. No daemon may be running.

The log comes last, so a restore that was cut short can simply be run again.
"""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from events.home.files import remove_tree, replace_file
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history import reach, worktree
from tools.history.store import Store, copy_objects
from tools.tool import ToolError
from tools.upkeep import logged
from tools.upkeep.backup import WORKTREES
from tools.upkeep.logged import Isolated


def check_empty(home: Home) -> None:
    if home.log.exists():
        with closing(Reader(home.log)) as reader:
            if reader.sessions():
                raise ToolError(
                    f"{home.folder} has sessions of its own, so nothing was changed. Set ORQ_HOME "
                    "to a new folder, or run `orq daemon stop` and move this one away."
                )


def restore(home: Home, file: Path, projects: set[str], isolated: list[Isolated]) -> list[str]:
    """Returns what could not be brought back, in sentences."""
    check_empty(home)
    store = Store(home.folder)
    with store.scratch() as scratch:
        portable.extract(file, scratch)
        is_whole = (scratch / "home").exists()
        for own in ("home", WORKTREES):
            with suppress(FileNotFoundError):
                (scratch / own).rename(scratch / f".{own}")
        notes = list(_put_in_place(scratch, home))
        if not is_whole:
            notes += _gather_versions(store, file, projects, isolated)
        for agent in isolated:
            described = scratch / f".{WORKTREES}" / Path(agent.folder).name
            packed = described.read_bytes() if described.exists() else _from_branch(store, agent)
            if not worktree.unpack(home.folder, agent.folder, packed) and not described.exists():
                notes.append(
                    f"The worktree of {agent.agent} is lost. Its next request gets a new one."
                )
            store.follow(agent.folder, str(home.folder / "worktrees" / Path(agent.folder).name))
    replace_file(home.restored, b"", sync=True)
    remove_tree(home.folder / "requests")  # with them, requests that were open would run again
    portable.install(file, home.log)
    return notes


def _put_in_place(scratch: Path, home: Home) -> Iterable[str]:
    files = sorted(file for file in scratch.glob("[!.]*/**/*") if file.is_file())
    for file in (*filter(Path.is_file, scratch.glob("[!.]*")), *reversed(files)):  # .pack, .idx
        target = home.folder / file.relative_to(scratch)
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not target.exists():
            file.rename(target)
        elif target.parent == home.folder and target.read_bytes() != file.read_bytes():
            yield f"{target} was there already, and stays as it is."


def _gather_versions(
    store: Store, file: Path, projects: set[str], isolated: list[Isolated]
) -> Iterable[str]:
    """A backup of the first release is only a log. The projects' repositories have more."""
    with closing(Reader(file)) as reader:
        changes = list(logged.changes(reader))
        absent = {id for id in store.missing(reach.in_changes(changes)) if reader.body(id) is None}
    homes = {Path(agent.folder).parents[1] for agent in isolated}
    sources = [*(old / "history" for old in homes), *(layout.of(p).common for p in projects)]
    for source in sources:
        with suppress(GitError):
            if found := store.seeing(source / "objects").sizes(absent).keys():
                copy_objects(Git(source, GIT_DIR=source), store.git, "\n".join(found))
                absent -= found
    if paths := sorted({change.path for change in changes if change.before in absent}):
        yield (
            "This backup is only a log, and no copy was found of some versions. Undo may leave, "
            f"and name, these files: {', '.join(paths[:20])}{' and more' if paths[20:] else ''}."
        )


def _from_branch(store: Store, agent: Isolated) -> bytes:
    old = Home(Path(agent.folder).parents[1])
    places = (layout.of(agent.project).common, old.of_project(agent.project) / "repository.git")
    repositories = [str(place) for place in places if os.path.isdir(place)]
    return worktree.pack_branch(repositories, agent.branch, Path(agent.folder).name, store)
