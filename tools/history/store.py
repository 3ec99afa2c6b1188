"""The private store of file versions: a bare git repository that only its owner can enter.

It converts nothing, whatever `.gitattributes` says. Versions are unmasked, so they never go
from here to the log.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from hashlib import sha256
from pathlib import Path

from events.home.files import bytes_under, replace_file
from events.values import Change
from tools.git.run import Git, one_per_line
from tools.history.keeper import objects
from tools.history.names import FILE, as_text, git_mode

RESERVE_BYTES = 1 << 30  # of the disk stay free, or a tenth of a small one
ROOM_WHEN_FULL_BYTES = 1 << 20  # source files are still kept

_CONFIG = """\
[core]
repositoryformatversion = 0
compression = 1
protectNTFS = false
fsync = objects
fsyncMethod = batch
"""
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n"


class Store:
    def __init__(self, home: str | Path) -> None:
        self.home = Path(home)
        self.path = self.home / "history"
        self.objects = self.path / "objects"
        self.full = self.path / "full"  # there while what must stay exceeds the store's limit
        self.unswept = self.path / "unswept"  # there while forgotten versions may be left
        self.git = Git(self.path, GIT_DIR=self.path)
        if not (self.path / "HEAD").exists():
            self._create()

    def _create(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        for name in ("objects/pack", "refs", "info", "tmp"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        replace_file(self.path / "config", _CONFIG.encode())
        replace_file(self.path / "info/attributes", _ATTRIBUTES.encode())
        replace_file(self.path / "HEAD", b"ref: refs/heads/unused\n")

    def room(self) -> int:
        """The bytes that may be stored now. On a crowded disk, only a sliver of what is left."""
        disk = shutil.disk_usage(self.path)
        room = max(disk.free - min(RESERVE_BYTES, disk.total // 10), disk.free // 100)
        return min(room, ROOM_WHEN_FULL_BYTES) if self.full.exists() else room

    def secret_git(self) -> Git:
        """Git for writing versions of secret files, which are kept apart."""
        objects.prepare(self.path)
        return self.git.having(GIT_OBJECT_DIRECTORY=self.path / objects.SECRET)

    def size(self) -> int:
        return bytes_under(self.path)

    def seeing(self, *objects: Path) -> "Store":
        """The same store, which can also read repositories' objects."""
        wider = copy(self)
        wider.git = reading(self.git, *objects)
        return wider

    def follow(self, old: str, new: str) -> None:
        """A folder's snapshots go with it when it moves. The keeper must be paused."""
        if old == new:
            return
        for name, between in (("journal", b""), ("timeline", b"\n")):
            source, target = self.about(old, "scan") / name, self.about(new, "scan") / name
            if source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                later = target.read_bytes() if target.exists() else b""
                replace_file(target, source.read_bytes() + between + later, sync=True)
                source.unlink()

    def about(self, folder: str | Path, purpose: str) -> Path:
        """Where the store keeps what it knows about `folder`."""
        return self.path / "folders" / sha256(os.fsencode(folder)).hexdigest()[:16] / purpose

    @contextmanager
    def locked(self, folder: str | Path, purpose: str) -> Iterator[Path]:
        """Gives `about(folder, purpose)` to one thread of one process at a time."""
        place = self.about(folder, purpose)
        place.mkdir(parents=True, exist_ok=True)
        with open(place / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield place

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path / "tmp") as folder:
            yield Path(folder)

    def keep(self, bodies: Iterable[bytes]) -> None:
        with tempfile.TemporaryFile(dir=self.path / "tmp") as stream:
            stream.writelines(b"blob\ndata %d\n%b\n" % (len(body), body) for body in bodies)
            if stream.tell():
                stream.seek(0)
                self.git("fast-import", "--quiet", stdin=stream)

    def gather(self, changes: Iterable[Change], body: Callable[[str], bytes | None]) -> None:
        """Stores the versions that only `body` has, as the log has those of edits."""
        absent = self.missing(id for c in changes for id in (c.before, c.after))
        self.keep(data for id in absent if (data := body(id)) is not None)

    def keep_files(self, paths: Sequence[Path], *, secret: bool = False) -> list[str]:
        """Stores regular files of any size, and returns their ids."""
        if not paths:
            return []
        if not secret:
            return keep_files(self.git, paths)
        # Git would put a large file in a pack, and secret versions are always loose.
        return keep_files(self.secret_git().given("-c", "core.bigFileThreshold=1024g"), paths)

    def missing(self, ids: Iterable[str]) -> set[str]:
        asked = set(filter(None, ids))
        return asked - self.kinds(asked).keys()

    def kinds(self, ids: Iterable[str]) -> dict[str, str]:
        """Whether each of those that are here is a blob, a tree or a commit."""
        return {id: kind for id, kind, _, _ in self._described(ids)}

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """The bytes in each of the versions that are here."""
        return {id: int(size) for id, kind, size, _ in self._described(ids) if kind == "blob"}

    def disk_sizes(self, ids: Iterable[str]) -> dict[str, int]:
        return {id: int(size) for id, _, _, size in self._described(ids)}

    def _described(self, ids: Iterable[str]) -> list[list[str]]:
        asked = one_per_line(filter(None, set(ids)))
        check = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)"
        lines = self.git.line("cat-file", check, stdin=asked).splitlines()
        return [line.split() for line in lines if not line.endswith(" missing")]

    def read(self, ids: Iterable[str], max_bytes: int) -> dict[str, bytes]:
        """Those of the versions that are here, and no larger than `max_bytes`."""
        small = [id for id, size in self.sizes(ids).items() if size <= max_bytes]
        with self.scratch() as files:
            self.check_out(zip(small, small, strict=True), files)
            return {id: (files / id).read_bytes() for id in small}

    def check_out(self, versions: Iterable[tuple[str, str]], folder: Path) -> None:
        """Writes each (id, path) as a plain file into a scratch folder."""
        with self.scratch() as scratch:
            git = Git(folder, **self.git.env, GIT_WORK_TREE=folder, GIT_INDEX_FILE=scratch / "i")
            git.stage((FILE, id, path) for id, path in versions)
            git("checkout-index", "--all", "--force")

    def tree(self, entries: Iterable[tuple[int, str, str]], over: str = "") -> str:
        """A tree of (mode, id, path) entries, laid over another tree."""
        with self.scratch() as scratch:
            git = self.git.having(GIT_INDEX_FILE=scratch / "index")
            if over:
                git("read-tree", over)
            git.stage((git_mode(mode), id, path) for mode, id, path in entries)
            return git.line("write-tree", "--missing-ok")


def copy_objects(source: Git, target: Git, names: str, *options: str) -> None:
    """The target does the packing: git writes a pack among its own objects, whatever the disk."""
    packer = reading(target, source.folder / "objects")
    pack = target.folder / "objects/pack/pack"
    packer("pack-objects", "-q", "--window=0", *options, pack, stdin=os.fsencode(f"{names}\n"))


def keep_files(git: Git, paths: Sequence[Path]) -> list[str]:
    """Stores them as they are, and returns their ids."""
    lines = b"".join(_quoted(path) + b"\n" for path in paths)
    return git.line("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=lines).split()


def reading(git: Git, *objects: Path) -> Git:
    folders = b":".join(map(_quoted, objects))
    return git.having(GIT_ALTERNATE_OBJECT_DIRECTORIES=os.fsdecode(folders))


def differences(git: Git, before: str, after: str) -> list[Change]:
    """The files that differ between two trees or commits."""
    fields = git.fields("diff-tree", "-r", "-z", "--no-renames", before, after)
    changes = []
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = line[1:].split()
        modes = int(old_mode, 8), int(new_mode, 8)
        changes.append(
            Change(as_text(path), old if modes[0] else "", new if modes[1] else "", *modes)
        )
    return changes


def listing(git: Git, tree: str) -> list[tuple[int, str, str]]:
    """The (mode, id, path) of each file in a tree or commit."""
    lines = git.fields("ls-tree", "-r", "-z", tree) if tree else []
    return [(int(line[:6], 8), line[12:52], line[53:]) for line in lines if line[7:11] == "blob"]


def _quoted(path: Path) -> bytes:
    return b'"%b"' % re.sub(rb'[\\"\r\n]', _octal, os.fsencode(path))


def _octal(found: re.Match[bytes]) -> bytes:
    return b"\\%03o" % found[0][0]
