"""A folder's files as a git tree, through an index of orq's own, so only what changed is read.

Ignored files stay out unless the user's repository tracks them. Secret files always stay out.
Nested repositories count as plain folders.
"""

import os
import stat
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from events.blobs import blob_id
from events.home.files import replace_file
from tools.files.secrets import is_secret_file
from tools.files.status import TEMPORARY, stamp, stamp_of, status, status_inside
from tools.git import layout
from tools.git.run import Git, GitError, joined
from tools.history.names import FILE
from tools.history.seed import exclude_of
from tools.history.store import Store

MAX_ATTEMPTS = 3
MIN_FILES_PER_PACK = 50
MAX_FILES_PER_PACK = 5000  # git's time to fill one grows with the square of this
RECENT_SECONDS = 2
# Given a scan's index, git then lists the ignored and secret files. A folder ends in a slash.
UNLISTED = ("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
_SEED = f"{TEMPORARY}seed"


class State(msgspec.Struct):
    tree: str = ""
    forced: dict[bytes, str] = {}  # files that are tracked though ignored, with their stamps
    recent: dict[bytes, str] = {}  # stamps of files so new that git, in seconds, may miss a change


class Scan:
    """Use it while holding `place`, from `Store.locked`.

    Every file goes whole to the folder `objects`. `env` is the sender's.
    """

    def __init__(
        self,
        store: Store,
        folder: str,
        place: Path,
        env: Mapping[str, str],
        objects: Path,
    ) -> None:
        self.store, self.folder, self.place = store, folder, place
        self.env = env
        self.index = place / "index"
        self.git = Git(
            folder,
            GIT_DIR=store.path,
            GIT_WORK_TREE=folder,
            GIT_INDEX_FILE=self.index,
            GIT_OBJECT_DIRECTORY=objects,
            GIT_INDEX_VERSION="4",  # the smallest, so the quickest to write
        )
        self.ls_files = ("-c", f"core.excludesFile={place / 'exclude'}", "ls-files", "-z")
        self.state = State()

    def run(self) -> State:
        for attempt in range(1, MAX_ATTEMPTS):
            try:
                return self._attempt()
            except (GitError, msgspec.DecodeError):
                # Mostly a file that changed as git read it. Twice: what a crash or a gc left.
                (self.place / "index.lock").unlink(missing_ok=True)
                if attempt == MAX_ATTEMPTS - 1:
                    self.index.unlink(missing_ok=True)
        return self._attempt()

    def _attempt(self) -> State:
        saved = self.place / "state"
        known = saved.read_bytes() if saved.exists() and self.index.exists() else b""
        state = self.state = msgspec.msgpack.decode(known, type=State) if known else State()
        gone = self._follow_rules()
        indexed, deleted, dirty = self._compare()
        gone += deleted
        unseen = set(self._restamp(state.recent)) - dirty
        old = (time.time() - RECENT_SECONDS) * 1e9
        state.recent = {n: s for n, s in state.recent.items() if s and int(s.split()[-1]) > old}
        dirty.update(unseen, self._restamp(state.forced))
        stored = self._sort(dirty, indexed, gone)
        for path in gone:
            state.recent.pop(os.fsencode(path), None)
        self.git.stage((0, "", path) for path in (*gone, *unseen))
        self._add(stored)
        state.tree = self.git.line("write-tree")
        replace_file(saved, msgspec.msgpack.encode(state))
        return state

    def _follow_rules(self) -> list[str]:
        """Reads the user's ignore rules. Returns the indexed files that they now ignore."""
        state, repository = self.state, layout.of(self.folder)
        exclude = exclude_of(self.folder, self.env)
        if self.store.home.is_relative_to(self.folder):
            exclude += "\n/" + layout.literal_pattern(str(self.store.home.relative_to(self.folder)))
        replace_file(self.place / "exclude", os.fsencode(exclude))
        ignored = (*self.ls_files, "--cached", "--ignored", "--exclude-standard")
        tracked: set[str] = set()
        if repository.index.exists():
            with suppress(GitError):  # a broken repository is when history is needed most
                users = Git(self.folder, GIT_DIR=repository.own, GIT_WORK_TREE=self.folder)
                tracked = set(users.fields(*ignored))
        state.forced = {name: state.forced.get(name, "") for name in map(os.fsencode, tracked)}
        return [path for path in self.git.fields(*ignored) if path not in tracked]

    def _compare(self) -> tuple[set[str], list[str], set[str]]:
        """The indexed files that look changed, the deleted ones, and all to look at."""
        with ThreadPoolExecutor(1) as beside:
            listing = beside.submit(self._untracked)
            fields = self.git.fields("diff-files", "-z", "--raw")
            new = listing.result()
        lines = dict(zip(fields[1::2], fields[::2], strict=True))
        deleted = [path for path, line in lines.items() if line.endswith("D")]
        indexed = {path for path, line in lines.items() if line[-1] != "D"}
        # Git walks into a nested repository only if the index has an entry inside it.
        new += (f"{path}/" for path in lines if self._is_repository(path))
        seeded: set[str] = set()
        while nested := {path for path in new if path.endswith("/")} - seeded:
            seeded |= nested
            self.git.stage((FILE, blob_id(b""), path + _SEED) for path in nested)
            new = self._untracked()
        deleted += (path + _SEED for path in seeded)
        return indexed, deleted, {*indexed, *new}

    def _is_repository(self, path: str) -> bool:
        dot_git = f"{path}/.git"
        return bool(status(f"{self.folder}/{dot_git}") and status_inside(self.folder, dot_git))

    def _restamp(self, stamps: dict[bytes, str]) -> list[str]:
        """Brings the stamps up to date, and returns the paths whose stamp changed."""
        changed = []
        for name, last in stamps.items():
            path = os.fsdecode(name)
            stamps[name] = stamp(os.path.join(self.folder, path))
            if stamps[name] != last and status_inside(self.folder, path):
                changed.append(path)
        return changed

    def _untracked(self) -> list[str]:
        return self.git.fields(*self.ls_files, "--others", "--exclude-standard")

    def _sort(self, dirty: set[str], indexed: set[str], gone: list[str]) -> list[str]:
        """The files to store. Adds to `gone` what is indexed, and no longer one of them."""
        recent_ns, stored = (time.time() - RECENT_SECONDS) * 1e9, []
        for path in dirty.difference(gone):
            wanted = not is_secret_file(path) and TEMPORARY not in path
            found = status(os.path.join(self.folder, path)) if wanted else None
            if found and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                stored.append(path)
                if found.st_ctime_ns > recent_ns:
                    self.state.recent[os.fsencode(path)] = stamp_of(found)
            elif path in indexed:
                gone.append(path)
        return stored

    def _add(self, paths: list[str]) -> None:
        # Files over this threshold go to a pack, which is far quicker than an object each.
        pack = ("-c", "core.bigFileThreshold=1") if len(paths) >= MIN_FILES_PER_PACK else ()
        update = (*pack, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        paths = sorted(paths)
        for start in range(0, len(paths), MAX_FILES_PER_PACK):
            self.git(*update, stdin=joined(paths[start : start + MAX_FILES_PER_PACK]))
