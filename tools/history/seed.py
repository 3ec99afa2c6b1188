"""What the user's repository already holds of a folder, so that its first snapshot reads little."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from tools.files.birth import now_ns
from tools.files.secrets import is_secret_file, may_name_secret_file
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.keeper import objects
from tools.history.keeper.files import MAX_FILE_BYTES, READ
from tools.history.keeper.wire import Clean, Listed, Seed
from tools.history.names import as_text
from tools.history.store import Store

NO_SUBMODULES = "--ignore-submodules=all"  # git would look into one under its own settings
_ONE_THREAD = ("-c", "core.preloadIndex=false")
_ATTRIBUTES = ".gitattributes"
_FILTER = re.compile(r"^(?!\s*#).*\s(filter|working-tree-encoding)=", re.MULTILINE)
# The entries of `ls-files -v --stage`. `H` marks one whose file git does look at.
_FILES = {"H 100644 ", "H 100755 ", "H 120000 "}
_ID, _STAGE, _PATH = slice(9, 49), 50, 52
# The entries that follow one another in one folder, and that folder with its slash.
_RUN = re.compile(r"[^\t]*\t([^\0]*/|)[^\0]*\0(?:[^\t]*\t\1[^/\0]*\0)*")


def seed_of(store: Store, folder: str, env: Mapping[str, str]) -> tuple[Seed, Callable[[], Clean]]:
    """Blocking. Gives at once what a walk needs. The clean files take longer to find."""
    objects.prepare(store.path)
    taken_ns, seed = now_ns(), Seed(exclude=as_text(exclude_of(folder, env)))
    repository, git = layout.of(folder), index_of(store, folder)
    listed = ""
    if repository.index.exists():
        with suppress(GitError):  # a broken repository is when history is needed most
            listed = as_text(os.fsdecode(git("ls-files", "-z", "-v", "--stage")))
    runs: dict[str, list[str]] = {}
    for run in _RUN.finditer(listed):
        runs.setdefault(run[1].removesuffix("/"), []).append(run[0])
    for path in runs:
        while path and path not in seed.tracked_folders:
            seed.tracked_folders.add(path)
            path = path.rpartition("/")[0]

    def clean() -> Clean:
        found = Clean(taken_ns, {})
        with suppress(GitError, OSError):
            if repository.index.exists():
                found.folders |= _clean_files(store, folder, runs, env)
        with suppress(OSError):
            found.folders |= _stored_index(store, folder)
        return found

    return seed, clean


def exclude_of(folder: str, env: Mapping[str, str]) -> str:
    """The ignore rules that are not in the folder."""
    files = layout.rule_files(folder, env, trust_repository=True).ignore, layout.of(folder).exclude
    return "\n".join(layout.text_of(file).removeprefix("\ufeff") for file in files)


def index_of(store: Store, folder: str) -> Git:
    """Git with the user's index and orq's settings, so that no filter runs."""
    index = layout.of(folder).index
    return Git(folder, GIT_DIR=store.path, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)


def _clean_files(
    store: Store, folder: str, runs: dict[str, list[str]], env: Mapping[str, str]
) -> dict[str, Listed]:
    """One step at a time and in one thread, since the keeper's walk needs a core meanwhile."""
    repository, git = layout.of(folder), index_of(store, folder)
    _borrow(store, repository.common)
    tracked = {parent: _ids_by_name(parent, "".join(parts)) for parent, parts in runs.items()}
    rules = [Path(folder, p, _ATTRIBUTES) for p, ids in tracked.items() if _ATTRIBUTES in ids]
    rules += repository.attributes, Path(folder, _ATTRIBUTES)
    rules.append(layout.rule_files(folder, env, trust_repository=True).attributes)
    if any(_FILTER.search(layout.text_of(file)) for file in rules):
        return {}
    for path in git.given(*_ONE_THREAD).fields("diff-files", "-z", "--name-only", NO_SUBMODULES):
        parent, _, name = as_text(path).rpartition("/")
        tracked.get(parent, {}).pop(name, None)
    return _with_sizes(store, {parent: ids for parent, ids in tracked.items() if ids})


def _ids_by_name(parent: str, entries: str) -> dict[str, str]:
    """Of those files in one folder that git looks at, and that are not secret."""
    prefix = f"{parent}/" if parent else ""
    start = _PATH + len(prefix)
    ids = {
        entry[start:]: entry[_ID]
        for entry in entries.split("\0")
        if entry[: _ID.start] in _FILES and entry[_STAGE] == "0"
    }
    if may_name_secret_file(ids):
        return {name: id for name, id in ids.items() if not is_secret_file(prefix + name)}
    return ids


def _with_sizes(store: Store, tracked: dict[str, dict[str, str]]) -> dict[str, Listed]:
    """A file whose object the store lacks gets a size that no file has."""
    lines = {parent: "\n".join(ids.values()) for parent, ids in tracked.items()}
    ask = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
    answers = store.git(*ask, stdin="\n".join(lines.values()).encode()).splitlines()
    sizes = (int(answer) if answer.isdigit() else -1 for answer in answers)
    return {
        parent: _listed(ids, lines[parent], islice(sizes, len(ids)))
        for parent, ids in tracked.items()
    }


def _stored_index(store: Store, folder: str) -> dict[str, Listed]:
    """The one large file of a clean checkout is stored here, while the keeper is busy."""
    with open(os.open(f"{folder}/.git/index", READ), "rb") as index:
        found = os.fstat(index.fileno())
        if not stat.S_ISREG(found.st_mode) or found.st_size > min(MAX_FILE_BYTES, store.room()):
            return {}
        stored = objects.Objects(store.path)
        id = stored.put_open(index.fileno(), compress=False)
    stored.sync()
    return {".git": _listed(["index"], id, [found.st_size])}


def _listed(names: Iterable[str], ids: str, sizes: Iterable[int]) -> Listed:
    return Listed("/".join(names), bytes.fromhex(ids), msgspec.msgpack.encode(list(sizes)))


def _borrow(store: Store, repository: Path) -> None:
    room = store.room()
    for folder in layout.object_folders(repository):
        for name in objects.object_files(str(folder)):
            room -= objects.borrow(store.path, f"{folder}/{name}", name, room) or 0
