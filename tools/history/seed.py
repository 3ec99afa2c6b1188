"""What the user's repository already holds of a folder, so that its first snapshot reads little."""

import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tools.files.birth import now_ns
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.keeper import objects
from tools.history.keeper.wire import Clean, Seed
from tools.history.names import as_text
from tools.history.store import Store

NO_SUBMODULES = "--ignore-submodules=all"  # git would look into one under its own settings
_FILTER = re.compile(r"^(?!\s*#).*\s(filter|working-tree-encoding)=", re.MULTILINE)
# The entries of `ls-files -v --stage`. `H` marks one whose file git does look at.
_FILES = {"H 100644 ", "H 100755 ", "H 120000 "}
_ID, _STAGE, _PATH = slice(9, 49), 50, slice(52, None)
_FOLDER = re.compile(r"\t([^\0]*)/")


def seed_of(store: Store, folder: str, env: Mapping[str, str]) -> tuple[Seed, Callable[[], Clean]]:
    """Blocking. Gives at once what a walk needs. The clean files take longer to find."""
    objects.prepare(store.path)
    taken_ns, seed = now_ns(), Seed(exclude=as_text(exclude_of(folder, env)))
    repository, git = layout.of(folder), index_of(store, folder)
    listed = ""
    if repository.index.exists():
        with suppress(GitError):  # a broken repository is when history is needed most
            listed = as_text(os.fsdecode(git("ls-files", "-z", "-v", "--stage")))
    for path in set(_FOLDER.findall(listed)):
        while path and path not in seed.tracked_folders:
            seed.tracked_folders.add(path)
            path = path.rpartition("/")[0]

    def clean() -> Clean:
        with suppress(GitError, OSError):
            if repository.index.exists():
                return Clean(taken_ns, _clean_files(store, folder, listed, env))
        return Clean()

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
    store: Store, folder: str, listed: str, env: Mapping[str, str]
) -> dict[str, tuple[str, int]]:
    repository, git = layout.of(folder), index_of(store, folder)
    with ThreadPoolExecutor(2) as beside:
        changed = beside.submit(git.fields, "diff-files", "-z", "--name-only", NO_SUBMODULES)
        _borrow(store, repository.common)
        ids = {
            e[_PATH]: e[_ID]
            for e in listed.split("\0")
            if e[: _ID.start] in _FILES and e[_STAGE] == "0"
        }
        # A file whose line ends git converts differs from its object, and so does its size.
        ask = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
        sizes = beside.submit(store.git, *ask, stdin="\n".join(ids.values()).encode())
        rules = [Path(folder, path) for path in ids if path.endswith(".gitattributes")]
        rules += repository.attributes, Path(folder, ".gitattributes")
        rules.append(layout.rule_files(folder, env, trust_repository=True).attributes)
        if any(_FILTER.search(layout.text_of(file)) for file in rules):
            return {}
        secret = list(filter(is_secret_file, ids))
        stored = zip(ids.items(), sizes.result().splitlines(), strict=True)
        clean = {path: (id, int(size)) for (path, id), size in stored if size.isdigit()}
        for path in (*map(as_text, changed.result()), *secret):
            clean.pop(path, None)
        return clean


def _borrow(store: Store, repository: Path) -> None:
    room = store.room()
    for folder in layout.object_folders(repository):
        for name in objects.object_files(str(folder)):
            room -= objects.borrow(store.path, f"{folder}/{name}", name, room) or 0
