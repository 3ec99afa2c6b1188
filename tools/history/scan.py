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

from events.codec import blob_id
from events.home.files import replace_file
from tools.files.secrets import is_secret_file
from tools.files.status import TEMPORARY, stamp, stamp_of, status, status_inside
from tools.git import layout
from tools.git.run import Git, GitError, joined
from tools.history.names import FILE, as_text, git_mode, stand_in
from tools.history.store import Store

MAX_FILE_BYTES = 32 << 20
MAX_SCAN_BYTES = 1 << 30  # of new content in one bounded scan; the smallest files come first
MAX_ATTEMPTS = 3
MIN_FILES_PER_PACK = 50
MAX_FILES_PER_PACK = 5000  # git's time to fill one grows with the square of this
RECENT_SECONDS = 2
_SEED = f"{TEMPORARY}seed"


class State(msgspec.Struct):
    tree: str = ""  # empty while the index is ahead of it
    rules: str = ""  # stamps of what `exclude` and `forced` were read from
    user_ignore: bytes = b""  # the path of the user's own ignore file
    exclude: bytes = b""  # the ignore rules that are not in the folder
    forced: dict[bytes, str] = {}  # files that are tracked though ignored, with their stamps
    recent: dict[bytes, str] = {}  # stamps of files so new that git, in seconds, may miss a change
    modes: dict[str, int] = {}  # those that a tree cannot hold, such as 0600


class Scan:
    """Use it while holding `place`, from `Store.locked`.

    Without `objects`, versions go to the store, and huge or unreadable files get a stand-in.
    With it, every file goes whole to that object folder. `env` is the sender's.
    """

    def __init__(
        self,
        store: Store,
        folder: str,
        place: Path,
        env: Mapping[str, str],
        objects: Path | None = None,
    ) -> None:
        self.store, self.folder, self.place, self.bounded = store, folder, place, not objects
        self.env = env
        self.index = place / "index"
        self.git = Git(
            folder,
            GIT_DIR=store.path,
            GIT_WORK_TREE=folder,
            GIT_INDEX_FILE=self.index,
            GIT_OBJECT_DIRECTORY=objects or store.objects,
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
        stored, stand_ins = self._sort(dirty, indexed, gone)
        # Someone else's object folder may have lost the last tree, or be another one by now.
        if gone or stored or stand_ins or not (state.tree and self.bounded):
            state.tree = ""
            if any(os.path.basename(path) == ".gitignore" for path in (*gone, *stored)):
                state.rules = ""
            replace_file(saved, msgspec.msgpack.encode(state))
            for path in gone:
                state.modes.pop(as_text(path), None)
                state.recent.pop(os.fsencode(path), None)
            self.git.stage([*((0, "", path) for path in (*gone, *unseen)), *stand_ins])
            self._add(stored)
            state.tree = self.git.line("write-tree", *["--missing-ok"] * self.bounded)
        if (now := msgspec.msgpack.encode(state)) != known or gone or stored or stand_ins:
            replace_file(saved, now)
        return state

    def _follow_rules(self) -> list[str]:
        """Reads the user's ignore rules if they may have changed. Returns what they now ignore."""
        state, repository = self.state, layout.of(self.folder)
        sources = (repository.index, repository.exclude, *layout.configs(self.folder, self.env))
        stamps = ",".join(_stamp_through_links(path) for path in sources)
        stamps += ascii(layout.user_variables(self.env))
        last_ignore = _stamp_through_links(os.fsdecode(state.user_ignore))
        if stamps + last_ignore == state.rules and self.bounded:
            return []
        user_ignore = layout.rule_files(self.folder, self.env, trust_repository=True).ignore
        state.user_ignore = os.fsencode(user_ignore)
        state.rules = stamps + _stamp_through_links(user_ignore)
        # Git skips a byte order mark only at the start of a file.
        lines = [
            layout.text_of(f).removeprefix("\ufeff") for f in (user_ignore, repository.exclude)
        ]
        if self.store.home.is_relative_to(self.folder):
            lines.append(
                "/" + layout.literal_pattern(str(self.store.home.relative_to(self.folder)))
            )
        state.exclude = os.fsencode("\n".join(filter(None, lines)))
        replace_file(self.place / "exclude", state.exclude)
        ignored = (*self.ls_files, "--cached", "--ignored", "--exclude-standard")
        tracked: set[str] = set()
        if repository.index.exists():
            with suppress(GitError):  # a broken repository is when history is needed most
                users = Git(self.folder, GIT_DIR=repository.own, GIT_WORK_TREE=self.folder)
                tracked = set(users.fields(*ignored))
        state.forced = {name: state.forced.get(name, "") for name in map(os.fsencode, tracked)}
        return [path for path in self.git.fields(*ignored) if path not in tracked]

    def _compare(self) -> tuple[dict[str, str], list[str], set[str]]:
        """The index's id of each file that looks changed, the deleted ones, and all to look at."""
        with ThreadPoolExecutor(1) as beside:
            listing = beside.submit(self._untracked)
            fields = self.git.fields("diff-files", "-z", "--raw")
            new = listing.result()
        lines = dict(zip(fields[1::2], fields[::2], strict=True))
        deleted = [path for path, line in lines.items() if line.endswith("D")]
        indexed = {path: line.split()[2] for path, line in lines.items() if line[-1] != "D"}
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

    def _sort(
        self, dirty: set[str], indexed: dict[str, str], gone: list[str]
    ) -> tuple[list[str], list[tuple[int, str, str]]]:
        """The files to store and the stand-ins to enter. Adds to `gone` what is neither."""
        began = time.time()
        files: dict[str, os.stat_result] = {}
        for path in dirty.difference(gone):
            wanted = not is_secret_file(path) and TEMPORARY not in path
            found = status(os.path.join(self.folder, path)) if wanted else None
            if found and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                files[path] = found
            elif path in indexed:
                gone.append(path)
        stored, stand_ins, room = [], [], MAX_SCAN_BYTES
        for path, found in sorted(files.items(), key=lambda item: item[1].st_size):
            if found.st_ctime > began - RECENT_SECONDS:
                self.state.recent[os.fsencode(path)] = stamp_of(found)
            mode = git_mode(found.st_mode)
            if stat.S_ISREG(found.st_mode) and found.st_mode != mode:
                self.state.modes[as_text(path)] = found.st_mode
            else:
                self.state.modes.pop(as_text(path), None)
            if path in indexed and indexed[path] == stand_in(found):
                continue
            full = os.path.join(self.folder, path)
            readable = stat.S_ISLNK(found.st_mode) or os.access(full, os.R_OK)
            if not self.bounded or (readable and found.st_size <= min(MAX_FILE_BYTES, room)):
                stored.append(path)
                room -= found.st_size
            else:
                stand_ins.append((mode, stand_in(found), path))
        return stored, stand_ins

    def _add(self, paths: list[str]) -> None:
        # Files over this threshold go to a pack, which is far quicker than an object each.
        pack = ("-c", "core.bigFileThreshold=1") if len(paths) >= MIN_FILES_PER_PACK else ()
        update = (*pack, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        paths = sorted(paths)
        for start in range(0, len(paths), MAX_FILES_PER_PACK):
            self.git(*update, stdin=joined(paths[start : start + MAX_FILES_PER_PACK]))


def _stamp_through_links(path: str | Path) -> str:
    return stamp(os.path.realpath(path)) if os.path.isfile(path) else ""
