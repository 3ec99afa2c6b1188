"""A folder's files, kept before they can be lost.

Small files are copied. The others are held open, and copied only if they lose their name.
Git's objects are linked, and so a clean tracked file is not even read.
"""

import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Loss
from tools.files.birth import born_ns, now_ns
from tools.files.secrets import is_secret_file
from tools.files.status import status as status_of
from tools.history.keeper import objects
from tools.history.keeper.clean import CleanFiles, is_settled
from tools.history.keeper.journal import Batch, Entry
from tools.history.keeper.known import Known
from tools.history.keeper.walk import Found, Walker
from tools.history.keeper.wire import Clean, Seed
from tools.history.names import LINK, as_path, stand_in

MAX_FILE_BYTES = 32 << 20
MAX_COPIED_BYTES = 1 << 30  # at one look; the smallest files come first
MIN_FILES_PER_PACK = 16  # a pack is synced twice, and loose objects once each
SPARE_DESCRIPTORS = 256

_GIT_OBJECT = re.compile(rf"(?:.*/)?\.git/(?:modules/.+/)?objects/({objects.OBJECT_FILE})")
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Difference(NamedTuple):
    old: Entry | None
    new: Entry | None
    stand_in: str = ""  # the id that `old` had until it was copied
    last_copy: bool = False


class Files:
    def __init__(self, root: str, store: Path, known: dict[str, Entry], seed: Seed) -> None:
        self.root, self.known, self.room = root, Known(known), 0
        self.objects = objects.Objects(store)
        self._clean = CleanFiles(Clean())
        self._held: dict[str, int] = {}  # by stand-in
        self._looked_ns, self._looked_at = now_ns(), time.monotonic_ns()
        self.walker = Walker(root, self.known, seed, skip=str(store.parent))

    def close(self) -> None:
        self.walker.close()
        while self._held:
            os.close(self._held.popitem()[1])

    def reopen_store(self) -> None:
        """Of what it held, only the versions in `known` are sure to be there still."""
        self.objects = objects.Objects(self.objects.store)
        self._clean.keep_only(self.known)

    def first_look(self, clean: Callable[[], Clean]) -> tuple[list[Batch], dict[str, Entry | None]]:
        """Brings `known` up to date, and gives what that changed. `clean` may have to wait."""
        listed: list[Batch] = []
        found, self._clean = self.walker.look(listed), CleanFiles(clean())
        batches, entries = self._identify(listed, found)
        gone = dict.fromkeys(p for p, status in found.items() if not status and p in self.known)
        entries |= self._enter({p: s for p, s in found.items() if p not in entries}, set())
        new = {path: entry for path, entry in entries.items() if entry != self.known.get(path)}
        for path in gone:
            del self.known[path]
        self.known.update(new)
        for batch in batches:
            self.known.add(batch)
        return batches, {**new, **gone}

    def _identify(self, listed: list[Batch], found: Found) -> tuple[list[Batch], dict[str, Entry]]:
        """Gives the clean files, with git's ids. Adds to `found` the others that must be read."""
        batches, entries = [], {}
        unsure: dict[str, Entry] = {}
        for batch in listed:
            if ids := self._clean.ids_of(batch):
                batches.append(replace(batch, ids=ids))
            else:
                unsure |= batch.entries()
        for path, entry in self.known.items():  # the store may have been cleared since
            if entry.changed_ns and path not in found and not self._is_stored(path, entry.id):
                found[path] = status_of(self._full(path))
        for path, status in found.items():
            if status and not stat.S_ISDIR(status.st_mode):
                unsure[path] = _entry(status, "", status.st_ctime_ns)
        for path, entry in unsure.items():
            if id := self._clean.id_of(path, entry):
                entries[path] = replace(entry, id=id)
            elif path not in found:
                found[path] = status_of(self._full(path))
        return batches, entries

    def refresh(self, *, in_call: bool) -> dict[str, Difference]:
        """Brings `known` up to date. Only `in_call` does it matter what became of old versions."""
        # The earlier of the two, should the clock have been set meanwhile.
        since = min(self._looked_ns, time.time_ns() - time.monotonic_ns() + self._looked_at)
        self._looked_ns, self._looked_at = now_ns(), time.monotonic_ns()
        try:
            found = self.walker.look()
            before = {path: self.known[path] for path in found if path in self.known}
            # Inodes are reused, so only a file that is older than the last look can have moved.
            older = {p for p, s in found.items() if s and in_call and self._came(p, s, since)}
            secret = {entry.inode for entry in before.values() if entry.secret}
            moved_secrets = {p for p in older if (s := found[p]) and s.st_ino in secret}
            after = self._enter(found, moved_secrets)
        except BaseException:
            self.walker.dirty.add("")
            raise
        present = {entry.id for entry in after.values() if entry.unkept}
        rescued = {
            path: self._rescue(entry, present, found[path])
            for path, entry in before.items()
            if in_call and entry.unkept not in (None, "remade")
        }
        restorable = {e.inode for e in (before | rescued).values() if not e.unkept}
        differences = {}
        for path in found:
            old, new = before.get(path), after.get(path)
            if old == new:
                continue
            if new:
                self.known[path] = new
            else:
                del self.known[path]
            alone = bool(new and not old and path in older and new.inode not in restorable)
            if old and path in rescued and rescued[path].id != old.id:
                differences[path] = Difference(rescued[path], new, old.id)
            else:
                differences[path] = Difference(rescued.get(path, old), new, last_copy=alone)
        for entry in before.values():
            if entry.id in self._held and entry.id not in present:
                os.close(self._held.pop(entry.id))
        return differences

    def release_deleted(self) -> None:
        """Between calls, what the user deletes must free its room on the disk."""
        for path in self.walker.dirty if self._held else ():
            entry = self.known.get(path)
            if entry and entry.id in self._held and not os.fstat(self._held[entry.id]).st_nlink:
                os.close(self._held.pop(entry.id))

    def copy_out(self, path: str, entry: Entry) -> str | None:
        """The stored version of one of a git folder's files, even of a borrowed one."""
        if entry.id:
            return None if entry.unkept else entry.id
        borrowed = self.objects.store / objects.BORROWED / borrowed_name(path)
        with suppress(OSError), open(borrowed, "rb") as file:
            if entry.size <= self.room:
                self.room -= entry.size
                return self.objects.put_open(file.fileno())
        return None

    def _is_stored(self, path: str, id: str) -> bool:
        return self._clean.is_borrowed(path, id) or self.objects.has(id)

    def _came(self, path: str, found: os.stat_result, since: int) -> bool:
        """Whether the file was somewhere else at the last look."""
        known = self.known.get(path)
        if (known and known.inode == found.st_ino) or found.st_nlink > 1:
            return False
        return (born_ns(self._full(path)) or found.st_mtime_ns) < since

    def _enter(self, found: Found, secrets: set[str]) -> dict[str, Entry]:
        entries, unread = {}, []
        for path, status in found.items():
            if not status:
                continue
            if stat.S_ISDIR(status.st_mode):
                entries[path] = self._remade(path, status)
            elif self._borrow(path):
                entries[path] = Entry(status.st_mode, "", size=status.st_size)
            else:
                known = self.known.get(path)
                secret = path in secrets or bool(known and known.secret) or _is_secret(path)
                unread.append((not secret, status.st_size, path, status))
        unread.sort()  # secret files first, so that their copies are known for what they are
        room = self.room
        try:
            with self.objects.packing() if len(unread) >= MIN_FILES_PER_PACK else nullcontext():
                return entries | self._read_all(unread, min(room, MAX_COPIED_BYTES))
        except OSError:  # the disk is full after all
            self.room = 0
            return entries | self._read_all(unread, -1)

    def _read_all(
        self, unread: list[tuple[bool, int, str, os.stat_result]], room: int
    ) -> dict[str, Entry]:
        entries = {}
        for ordinary, size, path, status in unread:
            entry = self._read(path, status, not ordinary, room)
            if not entry.unkept and entry.id != getattr(self.known.get(path), "id", None):
                room -= size
                self.room -= size
            entries[path] = entry
        return entries

    def _read(self, path: str, status: os.stat_result, secret: bool, room: int) -> Entry:
        """Raises only if the store cannot be written."""
        unkept: Loss | None = "overwritten" if status.st_size > MAX_FILE_BYTES else None
        known = self.known.get(path)
        if not unkept and status.st_size > room:
            unkept = "no_room"
        try:
            # Even with no room, a file that was only touched must not seem changed.
            if unkept == "no_room" and known and known.size == status.st_size and not known.unkept:
                id = blob_id(self._content(path, status))
                if id == known.id and self._is_stored(path, id):
                    return replace(_entry(status, id, 0), secret=known.secret)
            if unkept:
                self._hold(path, status)
            else:
                data = self._content(path, status)
        except OSError:
            unkept = "unreadable"
        if unkept:
            return replace(_entry(status, stand_in(status), 0), unkept=unkept, secret=secret)
        id = blob_id(data)
        if not self._clean.is_borrowed(path, id):
            # Git's index is large, and a command that changes it would wait for the compression.
            self.objects.put(data, secret=secret, compress=not path.endswith(".git/index"))
            secret = secret or self.objects.is_secret(id)
        changed_ns = status.st_ctime_ns if is_settled(status.st_ctime_ns, self._looked_ns) else 0
        return replace(_entry(status, id, changed_ns), secret=secret)

    def _content(self, path: str, status: os.stat_result) -> bytes:
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(self._full(path)))
        with open(os.open(self._full(path), READ), "rb", buffering=0) as file:
            return file.read(status.st_size) or b""

    def _hold(self, path: str, status: os.stat_result) -> None:
        id = stand_in(status)
        if id in self._held or not stat.S_ISREG(status.st_mode):
            return
        descriptor = os.open(self._full(path), READ)
        if descriptor < os.sysconf("SC_OPEN_MAX") - SPARE_DESCRIPTORS:
            self._held[id] = descriptor
        else:
            os.close(descriptor)

    def _rescue(self, entry: Entry, present: set[str], now: os.stat_result | None) -> Entry:
        """The old version of a file that was not copied. `unkept` then says why it is lost."""
        if entry.id in present or (now and stand_in(now) == entry.id):  # at most, it has moved
            return replace(entry, unkept=None)
        descriptor = self._held.get(entry.id)
        if descriptor is None:
            return entry if entry.unkept == "unreadable" else replace(entry, unkept="no_room")
        if stand_in(os.fstat(descriptor)) != entry.id:
            return entry
        if entry.size <= self.room:
            with suppress(OSError):
                id = self.objects.put_open(descriptor, secret=entry.secret)
                self.room -= entry.size
                self.objects.sync()
                return replace(entry, id=id, unkept=None)
        return replace(entry, unkept="no_room")

    def _borrow(self, path: str) -> bool:
        if "objects/" not in path or not (name := _GIT_OBJECT.fullmatch(path)):
            return False
        taken = objects.borrow(self.objects.store, self._full(path), name[1], self.room)
        self.room -= taken or 0
        return taken is not None

    def _remade(self, path: str, status: os.stat_result) -> Entry:
        known = self.known.get(path)
        if known and known.unkept == "remade":
            return known
        return Entry(status.st_mode, blob_id(os.urandom(16)), unkept="remade")

    def _full(self, path: str) -> str:
        return f"{self.root}/{as_path(path)}"


def borrowed_name(path: str) -> str:
    return _GIT_OBJECT.sub(r"\1", path)


def _is_secret(path: str) -> bool:
    """A submodule's settings can hold a password, as the repository's own can."""
    return is_secret_file(path) or (path.endswith("/config") and ".git/modules/" in path)


def _entry(status: os.stat_result, id: str, changed_ns: int) -> Entry:
    mode = LINK if stat.S_ISLNK(status.st_mode) else status.st_mode
    return Entry(mode, id, status.st_ino, status.st_size, changed_ns)
