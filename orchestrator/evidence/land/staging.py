"""Git as the user has set it up, on an index, files and objects of its own.

Only what the finished branch holds ever reaches the user's repository. No hook or filter runs.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

from orchestrator.errors import BadInput
from tools.git import layout
from tools.git.changes import without_filters
from tools.git.run import Git, GitError, joined
from tools.history.merge import Version
from tools.history.names import FILE, LINK, git_mode
from tools.history.store import Store, copy_objects, keep_files
from tools.history.text_merges import TextMerges
from tools.history.worktrees import lfs
from tools.history.worktrees.record import git_in

SUBMODULE = 0o160000
_IDENTITY = (
    *(f"GIT_{who}_{part}" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL", "DATE")),
    *("EMAIL", "TZ"),
)
_OFF = ("sparseCheckout", "splitIndex", "untrackedCache", "safecrlf")

Stored = tuple[str, str]  # a path, and the id of a version in the store


def users_git(project: str, env: Mapping[str, str]) -> Git:
    identity = {name: env.get(name) for name in _IDENTITY}
    return Git(project, GIT_DIR=layout.of(project).own, **layout.as_user(env), **identity)


class Staging:
    """Blocking. Its index begins as the commit `base`, or empty."""

    def __init__(
        self, store: Store, scratch: Path, project: str, env: Mapping[str, str], base: str
    ) -> None:
        self.store, self.scratch, self.project, self.base = store, scratch, project, base
        self.common, self.users = layout.of(project).common, users_git(project, env)
        (scratch / "objects/info").mkdir(parents=True)
        lenders = f"{self.common / 'objects'}\n{store.objects}\n"
        (scratch / "objects/info/alternates").write_bytes(os.fsencode(lenders))
        rules = layout.rule_files(project, env, trust_repository=True)
        settings = [
            *(f"core.{name}=false" for name in _OFF),
            "index.sparse=false",
            f"core.excludesFile={rules.ignore}",
            f"core.attributesFile={rules.attributes}",
        ]
        unfiltered = without_filters(self.users)
        self.filters = {word.split(".", 1)[1].rpartition(".")[0] for word in unfiltered[1::2]}
        self._options = [*unfiltered, *(word for one in settings for word in ("-c", one))]
        self.git = self.at(self.new_folder(), scratch / "index")
        self.git("read-tree", base or "--empty")
        self.committed = _listing(self.git)
        self.texts = TextMerges(store.seeing(scratch / "objects"), partial(keep_files, self.git))
        self._has_modes, self._has_links = map(self._is_on, ("core.fileMode", "core.symlinks"))

    def at(self, folder: str | Path, index: Path) -> Git:
        own = {"GIT_WORK_TREE": folder, "GIT_OBJECT_DIRECTORY": self.scratch / "objects"}
        return Git(folder, **self.users.env, **own, GIT_INDEX_FILE=index).given(*self._options)

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def _is_on(self, setting: str) -> bool:
        ask = ("config", "--type=bool", "--default=true", setting)
        return self.users.line(*ask) == "true"

    def filters_of(self, paths: Iterable[str], folder: str | None = None) -> dict[str, str]:
        """Of the paths that have one which the user has set up, its name.

        By the attributes in the index, or those in `folder`.
        """
        if not self.filters:
            return {}
        git = self.at(folder, self.scratch / "index") if folder else self.git
        fields = git.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
        named = zip(fields[::3], fields[2::3], strict=True)
        return {path: name for path, name in named if name in self.filters}

    def mode_of(self, path: str, mode: int) -> int:
        """What git would record, where the disk cannot say."""
        known = self.committed.get(path, Version()).mode
        if not mode or git_mode(mode) == LINK:
            return mode and LINK
        if known == LINK and not self._has_links:
            return LINK
        if self._has_modes:
            return git_mode(mode)
        return FILE if known in (0, LINK) else known

    def convert(self, versions: Iterable[Stored]) -> dict[Stored, str]:
        """The id that `git add` gives each regular file, by the attributes now in the index."""
        converted: dict[Stored, str] = {}
        for layer in _layers(versions):
            folder = self.new_folder()
            self.store.check_out(((id, path) for path, id in layer.items()), folder)
            large = [path for path, name in self.filters_of(layer).items() if name == "lfs"]
            for path in large:
                (folder / path).write_bytes(lfs.clean(folder / path, [str(self.scratch)]))
            # A plain copy is newer than its entries, so git reads each file that it is given.
            git = self.at(folder, Path(shutil.copy(self.scratch / "index", f"{folder}.index")))
            git("update-index", "--add", "--replace", "-z", "--stdin", stdin=joined(layer))
            staged = _listing(git)
            converted |= {(path, id): staged[path].id for path, id in layer.items()}
            shutil.rmtree(folder)
        return converted

    def check_identity(self) -> None:
        try:
            for who in ("AUTHOR", "COMMITTER"):
                self.users("var", f"GIT_{who}_IDENT")
        except GitError:
            raise BadInput(
                "Git does not know your name. Set it with `git config --global user.name NAME` "
                "and `git config --global user.email ADDRESS`."
            ) from None

    def publish(self, tip: str, branch: str) -> None:
        """Fails if the branch has appeared meanwhile."""
        new = f"{tip}\n^{self.base}" if self.base else tip
        copy_objects(git_in(self.scratch), git_in(self.common), new, "--revs")
        lfs.send(str(self.scratch), str(self.common))
        self.users("update-ref", "-m", "orq land", f"refs/heads/{branch}", tip, "")


def folders_of(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents[:-1]]


def _listing(git: Git) -> dict[str, Version]:
    lines = git.fields("ls-files", "-z", "--stage")
    return {line[50:]: Version(line[7:47], int(line[:6], 8)) for line in lines}


def _layers(versions: Iterable[Stored]) -> list[dict[str, str]]:
    """Sets of files that one folder can hold together."""
    layers: list[tuple[dict[str, str], set[str]]] = []
    for path, id in sorted(set(versions)):
        above = folders_of(path)
        for files, folders in layers:
            if path not in files and path not in folders and files.keys().isdisjoint(above):
                break
        else:
            files, folders = {}, set()
            layers.append((files, folders))
        files[path] = id
        folders.update(above)
    return [files for files, _ in layers]
