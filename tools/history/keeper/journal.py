"""A folder's snapshots, each as its difference from the one before, and named by its call."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from events.values import Change, Loss

LENGTH_BYTES = 4
ID_BYTES = 20


class Entry(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """A file, a link, or a folder that is not followed."""

    mode: int
    id: str
    inode: int = 0
    size: int = 0
    changed_ns: int = 0  # 0: it must be looked at again, whatever its status says
    unkept: Loss | None = None  # why `id` is only a stand-in
    secret: bool = False


class Batch(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The ordinary files of one folder, in a fraction of the time and room that entries take."""

    folder: str
    names: str  # sorted, with slashes between them
    sizes: bytes  # encoded
    statuses: bytes  # each one's mode, inode and time of change, encoded
    newest_ns: int
    ids: bytes = b""  # until they are known

    @classmethod
    def of(cls, folder: str, files: dict[str, os.stat_result]) -> "Batch":
        found = files.values()
        times = [status.st_ctime_ns for status in found]
        columns = [status.st_mode for status in found], [status.st_ino for status in found], times
        sizes = msgspec.msgpack.encode([status.st_size for status in found])
        return cls(folder, "/".join(files), sizes, msgspec.msgpack.encode(columns), max(times))

    def entries(self) -> dict[str, Entry]:
        modes, inodes, times = msgspec.msgpack.decode(self.statuses)
        ids = self.ids.hex(" ", ID_BYTES).split() or [""] * len(modes)
        entries = map(Entry, modes, ids, inodes, msgspec.msgpack.decode(self.sizes), times)
        return dict(zip(paths_in(self.folder, self.names), entries, strict=True))


def paths_in(folder: str, names: str) -> list[str]:
    prefix = f"{folder}/" if folder else ""
    return [prefix + name for name in names.split("/")]


class Repository(msgspec.Struct, frozen=True):
    identity: str  # differs once another has taken its place
    refs: dict[str, str]
    index: str = ""  # the stored version, if it lies outside the folder


class Mark(msgspec.Struct, omit_defaults=True):
    job: str  # `SESSION-SEQ`, from the event that began the call
    at: float  # only for telling its age
    files: dict[str, Entry | None] = {}
    repositories: dict[str, Repository] | None = None  # all of them, if one has changed
    changes: list[Change] | None = None  # set when it is the call's end
    batches: list[Batch] = []  # only as written: a mark that is read has them among its `files`

    @property
    def session(self) -> str:
        return self.job.rpartition("-")[0]

    @property
    def seq(self) -> int:
        number = self.job.rpartition("-")[2]
        return int(number) if number.isdigit() else 0


class State(msgspec.Struct):
    files: dict[str, Entry] = {}
    repositories: dict[str, Repository] = {}  # by git folder

    def apply(self, mark: Mark) -> None:
        for path, entry in mark.files.items():
            if entry:
                self.files[path] = entry
            else:
                self.files.pop(path, None)
        if mark.repositories is not None:
            self.repositories = mark.repositories


_decoder = msgspec.msgpack.Decoder(Mark)


def read(place: Path) -> list[Mark]:
    return [mark for mark, _ in _frames(place)]


def fold(marks: Iterable[Mark]) -> State:
    state = State()
    for mark in marks:
        state.apply(mark)
    return state


def resume(place: Path) -> State:
    """The latest state. What a crash left of a last mark is cut off."""
    state, whole = State(), 0
    for mark, end in _frames(place):
        state.apply(mark)
        whole = end
    if whole:
        os.truncate(place / "journal", whole)
    else:
        (place / "journal").unlink(missing_ok=True)
    return state


def append(place: Path, mark: Mark) -> None:
    with open(place / "journal", "ab", buffering=0) as file:
        size, frame = file.tell(), _frame(mark)
        if file.write(frame) != len(frame):
            file.truncate(size)
            raise OSError("the disk is full")


def prune(place: Path, wanted: Callable[[Mark], bool]) -> set[str]:
    """Keeps only those marks, and gives the ids of their versions. No keeper may be running."""
    from events.home.files import replace_file  # the keeper does without what this imports

    now, last, kept = State(), State(), []
    touched: set[str] = set()
    for mark in read(place):
        now.apply(mark)
        touched.update(mark.files)
        if wanted(mark):
            files = {p: now.files.get(p) for p in touched if now.files.get(p) != last.files.get(p)}
            repositories = None if now.repositories == last.repositories else now.repositories
            kept.append(Mark(mark.job, mark.at, files, repositories, mark.changes))
            last.apply(kept[-1])
            touched = set()
    if kept:
        replace_file(place / "journal", b"".join(map(_frame, kept)), sync=True)
    else:
        (place / "journal").unlink(missing_ok=True)
    return versions(kept)


def versions(marks: Iterable[Mark]) -> set[str]:
    return {e.id for mark in marks for e in mark.files.values() if e and e.id and not e.unkept}


def _frame(mark: Mark) -> bytes:
    data = msgspec.msgpack.encode(mark)
    return len(data).to_bytes(LENGTH_BYTES) + data


def _frames(place: Path) -> Iterator[tuple[Mark, int]]:
    """Each whole mark, and where it ends."""
    file = place / "journal"
    data, end = memoryview(file.read_bytes() if file.exists() else b""), 0
    while end < len(data):
        start = end + LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        try:
            mark = _decoder.decode(data[start:end])
            if mark.batches:
                files = {p: entry for batch in mark.batches for p, entry in batch.entries().items()}
                mark.files, mark.batches = files | mark.files, []
        except ValueError:
            return
        yield mark, end
