"""What the user's repository already holds of a folder, so that its first snapshot reads little."""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.keeper import objects
from tools.history.keeper.birth import now_ns
from tools.history.keeper.wire import Seed
from tools.history.names import as_text
from tools.history.store import Store

NO_SUBMODULES = "--ignore-submodules=all"  # git would look into one under its own settings
_FILTER = re.compile(r"^(?!\s*#).*\s(filter|working-tree-encoding)=", re.MULTILINE)
# An entry of `ls-files -v --stage` that is merged, and whose file git does look at.
_ENTRY = re.compile(r"(?:^|(?<=\0))H 1(?:00644|00755|20000) ([0-9a-f]{40}) 0\t([^\0]*)")


def seed_of(store: Store, folder: str, env: Mapping[str, str]) -> Seed:
    """Blocking."""
    objects.prepare(store.path)
    seed = Seed(now_ns(), exclude=as_text(exclude_of(folder, env)))
    if (repository := layout.of(folder)).index.exists():
        with suppress(GitError, OSError):  # a broken repository is when history is needed most
            _read_index(seed, store, folder, repository, env)
    return seed


def exclude_of(folder: str, env: Mapping[str, str]) -> str:
    """The ignore rules that are not in the folder."""
    files = layout.rule_files(folder, env, trust_repository=True).ignore, layout.of(folder).exclude
    return "\n".join(layout.text_of(file).removeprefix("\ufeff") for file in files)


def index_of(store: Store, folder: str) -> Git:
    """Git with the user's index and orq's settings, so that no filter runs."""
    index = layout.of(folder).index
    return Git(folder, GIT_DIR=store.path, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)


def _read_index(
    seed: Seed, store: Store, folder: str, repository: layout.Layout, env: Mapping[str, str]
) -> None:
    git = index_of(store, folder)
    with ThreadPoolExecutor(2) as beside:
        changed = beside.submit(git.fields, "diff-files", "-z", "--name-only", NO_SUBMODULES)
        borrowed = beside.submit(_borrow, store, repository.common / "objects")
        listed = as_text(os.fsdecode(git("ls-files", "-z", "-v", "--stage")))
        ids = {path: id for id, path in _ENTRY.findall(listed)}
        borrowed.result()
        sizes = beside.submit(store.sizes, ids.values())
        for path in {path.rpartition("/")[0] for path in ids}:
            while path and path not in seed.tracked_folders:
                seed.tracked_folders.add(path)
                path = path.rpartition("/")[0]
        rules = [Path(folder, path) for path in ids if path.endswith(".gitattributes")]
        rules += repository.attributes, Path(folder, ".gitattributes")
        rules.append(layout.rule_files(folder, env, trust_repository=True).attributes)
        if any(_FILTER.search(layout.text_of(file)) for file in rules):
            return
        for path in (*map(as_text, changed.result()), *filter(is_secret_file, ids)):
            ids.pop(path, None)
        # A file whose line ends git converts differs from its object, and so does its size.
        stored = sizes.result()
        seed.clean = {path: (id, stored[id]) for path, id in ids.items() if id in stored}


def _borrow(store: Store, source: Path) -> None:
    others = layout.text_of(source / "info/alternates").splitlines()
    room = store.room()
    for folder in (source, *(source / other for other in others if other[:1] not in ("", "#"))):
        for name in objects.object_files(str(folder)):
            room -= objects.borrow(store.path, f"{folder}/{name}", name, room) or 0
