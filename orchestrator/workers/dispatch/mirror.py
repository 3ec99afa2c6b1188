"""A remote colleague's local worktree, which holds its last recorded files. Everything blocks.

The record beside it names the current lease. Only that lease's commits ever land, in order, so a
worker that comes back can push what it likes and overwrite nothing.
"""

import os
import re
import socket
import threading
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from events.home.files import replace_file
from events.values import Change
from orchestrator.workers import files, history
from orchestrator.workers.transport import GitTransport
from orchestrator.workers.wire import Lease, Lost, Reply, Sync, Version
from tools.files.secrets import mask
from tools.history import worktree
from tools.history.names import as_text
from tools.history.seed import exclude_of
from tools.history.store import Store
from tools.history.worktrees.record import opened, write
from tools.jobs.job import Job

SUFFIX = ".remote"
FRESH_SECONDS = 60  # so that a team which starts from the same files costs one push
MAX_LEFT_BEHIND = 100

_published: dict[tuple[str, ...], tuple[float, Version, list[str]]] = {}


class Record(msgspec.Struct):
    lease: Lease | None = msgspec.field(default=None, name="seat")  # its name on disk
    worker: str = ""  # empty while the lease waits for one
    commit: str = ""  # what the lease's clone and this folder last had in common
    number: int = 0
    landing: str = ""  # the commit before, until the folder has all of `commit`
    withheld: list[str] = []  # files that hold a secret
    last: str = ""  # the latest worker to have had a clone
    returns: bool = False  # to `last`, which was healthy
    unprepared: bool = False  # `team.setup` is to run before the next call
    root: str = ""  # the path of the clone at `last`


def record_of(folder: str) -> Record:
    file = Path(f"{folder}{SUFFIX}")
    return msgspec.json.decode(file.read_bytes(), type=Record) if file.exists() else Record()


def project_key(home: str, project: str) -> str:
    """Names a project of this daemon among all that share the git remote."""
    digest = sha256(os.fsencode(f"{socket.gethostname()}\0{home}\0{project}")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9]', '-', Path(project).name)[:40]}-{digest}"


class Mirror:
    def __init__(self, home: str, folder: str) -> None:
        self.store, self.folder = Store(home), folder
        self._lock = threading.Lock()
        self.record, self.base = record_of(folder), history.base_of(folder)
        self._uncommitted: dict[tuple[str, ...], tuple[str, ...]] = {}
        commits = self.record.commit, self.record.landing
        if any(commits) and self.store.missing(commits):  # `orq forget` pruned the store
            self.record = Record(last=self.record.last)
        with suppress(files.Blocked):
            self._finish_landing()

    def move(self, old: Lease | None, new: Lease | None, worker: str = "") -> bool:
        """Makes `new` the current lease, if `old` still is."""
        with self._lock:
            if (was := self.record).lease != old:
                return False
            self.record = replace(was, lease=new, worker=worker, commit="", number=0, landing="")
            self._write()
            return True

    def note(self, **facts: bool) -> None:
        with self._lock:
            for name, value in facts.items():
                setattr(self.record, name, value)
            self._write()

    def uncommitted(self, values: tuple[str, ...]) -> tuple[str, ...]:
        """Those that no commit has given away. A build may need the files that have the others."""
        if values not in self._uncommitted:
            known = history.committed(self.folder, values)
            self._uncommitted = {values: tuple(value for value in values if value not in known)}
        return self._uncommitted.get(values, values)

    def note_left_behind(self, changes: list[Change]) -> None:
        """So that receipts and integrations name what only the clone has."""
        if not worktree.exists(self.folder):
            return
        with opened(self.folder) as (_, record):
            exists = dict.fromkeys(record.on_worker, True) | {c.path: c.after for c in changes}
            record.on_worker = [path for path in exists if exists[path]][:MAX_LEFT_BEHIND]
            write(self.folder, record)

    def for_new_clone(
        self,
        transport: GitTransport,
        project: str,
        sync: Sync,
        secrets: tuple[str, ...],
        whole_history: bool,
    ) -> Sync:
        """Adds what a clone needs besides its files."""
        assert sync.files
        rules = exclude_of(self.folder, worktree.sender_env(self.store, self.folder))
        past, withheld = history.publish(
            transport, self.folder, project, sync.files.commit, secrets, whole=whole_history
        )
        self.record.withheld = sorted({*self.record.withheld, *withheld})
        return replace(sync, history=past, ignore=as_text(mask(rules, secrets)))

    def publish(self, transport: GitTransport, project: str, secrets: tuple[str, ...]) -> Sync:
        """Sends the folder's files to the git remote, unless the lease's clone has them."""
        with self._lock:
            since = self.record.commit
            shared = self.store.git.tree_of(since) if since else ""
            whole = files.tree_of(self.store, self.folder, shared)
        if whole == shared:
            return Sync()
        version, self.record.withheld = _publish(transport, project, whole, secrets)
        return Sync(version, since)

    def accept(
        self, transport: GitTransport, lease: Lease, reply: Reply, sent: Sync | None = None
    ) -> None:
        """`sent` is what the reply answers, if that carried this folder's own files."""
        with self._lock:
            if (record := self.record).lease != lease:
                raise Lost
            if record.commit and reply.number <= record.number:
                return
            before = sent.files.commit if sent and sent.files else record.commit
            if reply.commit != before:
                transport.fetch(Version(f"{lease.refs}/files", reply.commit))
                record.landing = record.landing or before
            record.commit, record.number, record.last = reply.commit, reply.number, record.worker
            record.root = reply.root
            self._write()
            self._finish_landing()

    def bind(self, job: str, lease: Lease) -> None:
        """On disk before the call is sent: not even a reboot may let a command go to two leases."""
        folder = Job(str(self.store.home), job).folder
        folder.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(folder / "seat", lease.id.encode(), sync=True)
        for holder in (folder, folder.parent):
            os.fsync(descriptor := os.open(holder, os.O_RDONLY))
            os.close(descriptor)

    def bound(self, job: str) -> str:
        return Job(str(self.store.home), job).read("seat").decode()

    def _finish_landing(self) -> None:
        if (record := self.record).landing:
            try:
                files.land(self.store, self.folder, record.landing, record.commit, record.withheld)
                record.landing = ""
            except files.Blocked:
                record.landing = ""
                raise
            finally:
                self._write()

    def _write(self) -> None:
        replace_file(Path(f"{self.folder}{SUFFIX}"), msgspec.json.encode(self.record), sync=True)


def _publish(
    transport: GitTransport, project: str, whole: str, secrets: tuple[str, ...]
) -> tuple[Version, list[str]]:
    """A project has one line of commits, so that each push sends only what is new."""
    ref = f"refs/orq/{project}/files"
    key = (transport.url, ref, whole, *secrets)
    with transport.store.locked(ref, "publish"):
        for old in [k for k, known in list(_published.items()) if known[0] < time.monotonic()]:
            _published.pop(old, None)
        if not (known := _published.get(key)):
            tree, withheld = files.without(transport.store, whole, secrets)
            transport.push(version := Version(ref, transport.commit(tree, transport.tip(ref))))
            known = _published[key] = time.monotonic() + FRESH_SECONDS, version, withheld
    return known[1:]
