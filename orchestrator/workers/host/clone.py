"""A lease's files on a worker. They go to the lease's own ref, which no later lease reads.

Its methods block, and one runs at a time.
"""

import os
import threading
from pathlib import Path

from orchestrator.workers import files, history
from orchestrator.workers.transport import GitTransport
from orchestrator.workers.wire import Lease, Reply, Sync, Version
from tools.history.names import as_path
from tools.history.store import Store, differences


class Clone:
    def __init__(self, transport: GitTransport, lease: Lease, folder: str) -> None:
        self.transport, self.store = transport, transport.store
        self.lease, self.folder = lease, folder
        self.commit, self.number = "", 0
        self._tree = ""  # the commit's
        self._scanned = ""  # the folder then: this machine's ignore rules can make it differ
        self._lock = threading.Lock()

    def furnish(self, sync: Sync) -> None:
        """For a new clone, in which nothing has run."""
        Path(self.folder, ".git/info/exclude").write_text(sync.ignore)
        if sync.history:
            self.transport.fetch(sync.history)
            history.install(self.store, self.folder, sync.history.commit)

    def start(self, version: Version, is_new: bool) -> None:
        """Whatever an earlier lease left unrecorded here is overwritten."""
        with self._lock:
            if not self.commit:
                tree = self.store.git.tree_of(version.commit)
                self._tree = self._scanned = tree
                if not is_new:
                    left = files.tree_of(self.store, self.folder)
                    files.land(self.store, self.folder, left, tree)
                    self._scanned = files.tree_of(self.store, self.folder)
                self.commit = version.commit
                os.utime(self.folder)

    def receive(self, since: str, version: Version) -> None:
        """Takes in what changed on the daemon, such as by `integrar`."""
        with self._lock:
            files.land(self.store, self.folder, since, version.commit)
            self._record(self._laid_over(self._tree, since, version.commit))

    def record(self) -> None:
        with self._lock:
            self._record(self._tree)

    def stamped(self, reply: Reply) -> Reply:
        with self._lock:
            reply.commit, reply.number = self.commit, self.number
        reply.root = self.folder
        return reply

    def recorded_since(self, commit: str) -> set[str]:
        """The paths whose changes went to the daemon."""
        return {change.path for change in differences(self.store.git, commit, self.commit)}

    def _record(self, base: str) -> None:
        scanned = tree = files.tree_of(self.store, self.folder, self._scanned)
        if base != self._scanned:
            tree = self._laid_over(base, self._scanned, scanned)
        commit = self.transport.commit(tree, self.commit)
        self.transport.push(Version(f"{self.lease.refs}/files", commit), negotiate=not self.number)
        self.commit, self._tree, self._scanned = commit, tree, scanned
        self.number += 1

    def _laid_over(self, tree: str, before: str, after: str) -> str:
        changes = differences(self.store.git, before, after)
        return self.store.tree(((c.mode_after, c.after, as_path(c.path)) for c in changes), tree)


def source_of(store: Store, clone: str) -> Path:
    """An empty folder to fork from. It gives the clone a repository that can go with it."""
    return store.home / "sources" / clone
