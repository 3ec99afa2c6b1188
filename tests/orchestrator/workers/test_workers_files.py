"""What lands in a remote colleague's local worktree, with real clones and a real git remote."""

import asyncio
import os
from types import SimpleNamespace

import pytest
from folders import files, sh

from orchestrator.workers import files as trees
from orchestrator.workers.dispatch.mirror import Mirror
from orchestrator.workers.host import clone as clones
from orchestrator.workers.host import disk
from orchestrator.workers.host.clone import Clone
from orchestrator.workers.transport import GitTransport, address, without_login
from orchestrator.workers.wire import Lease, Lost, Reply
from tools.history import worktree
from tools.history.store import Store
from tools.tool import ToolError

KEY = "FAKE-KEY-123456"


class Pair:
    """A daemon's folder, and a worker's clone of it for each lease."""

    def __init__(self, root):
        self.root, self.folder, self.url = root, root / "local", str(root / "remote.git")
        sh(
            root,
            f"git init -q --bare remote.git; mkdir local; echo 0 > local/a; echo {KEY} > local/k",
        )
        self.restart()

    def restart(self):
        self.mirror = Mirror(str(self.root / "state"), str(self.folder))
        self.transport = GitTransport(self.mirror.store, self.url, {"PATH": os.environ["PATH"]})

    def lease(self, id):
        lease, folder = Lease(id, "project", "clone", self.url), self.root / id
        folder.mkdir()
        self.mirror.move(self.mirror.record.lease, lease, "worker")
        sent = self.mirror.publish(self.transport, "project", (KEY,))
        transport = GitTransport(
            Store(self.root / f"{id}-state"), self.url, {"PATH": os.environ["PATH"]}
        )
        transport.fetch(sent.files)
        (clone := Clone(transport, lease, str(folder))).start(sent.files, is_new=False)
        self.mirror.accept(self.transport, lease, clone.stamped(Reply()), sent)
        return clone

    def work(self, clone, line):
        sh(clone.folder, line)
        clone.record()
        return clone.stamped(Reply())

    def accept(self, clone, reply):
        self.mirror.accept(self.transport, clone.lease, reply)

    def texts(self):
        return {path: data.decode().strip() for path, (_, data) in files(self.folder).items()}


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path.resolve())


def test_a_lost_leases_commit_never_lands_even_after_a_restart(pair):
    old = pair.lease("old")
    pair.accept(old, pair.work(old, "echo 1 > a"))
    new = pair.lease("new")
    assert sh(new.folder, "cat *") == "1\n"
    pair.accept(new, pair.work(new, "echo newer > a"))
    pair.restart()
    with pytest.raises(Lost):
        pair.accept(old, pair.work(old, "echo stale > a; touch b"))
    assert pair.texts() == {"a": "newer", "k": KEY}


def test_a_reply_that_was_overtaken_takes_nothing_back(pair):
    clone = pair.lease("one")
    first, second = pair.work(clone, "echo 1 > a"), pair.work(clone, "echo 2 > a; touch b")
    pair.accept(clone, second)
    pair.accept(clone, first)
    assert pair.texts() == {"a": "2", "b": "", "k": KEY}


def test_a_landing_that_a_crash_cut_short_is_finished_at_the_next_start(pair, monkeypatch):
    clone = pair.lease("one")
    reply = pair.work(clone, "echo 1 > a")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(trees, "land", lambda *_: exit())
        pair.accept(clone, reply)
    pair.restart()
    assert pair.texts()["a"] == "1"


def test_local_changes_and_the_clones_own_meet_on_both_sides(pair):
    clone = pair.lease("one")
    pair.work(clone, "echo theirs > b")
    sh(pair.folder, "echo ours > a")
    sent = pair.mirror.publish(pair.transport, "project", (KEY,))
    clone.transport.fetch(sent.files)
    clone.receive(sent.since, sent.files)
    pair.mirror.accept(pair.transport, clone.lease, clone.stamped(Reply()), sent)
    assert sh(clone.folder, "cat a b") == "ours\ntheirs\n"
    assert pair.texts() == {"a": "ours", "b": "theirs", "k": KEY}


def test_a_withheld_file_is_never_replaced_and_what_it_blocks_is_named(pair):
    clone = pair.lease("one")
    pair.accept(clone, pair.work(clone, "echo mine > k"))
    with pytest.raises(ToolError, match="in their way: k/inner"):
        pair.accept(clone, pair.work(clone, "rm k; mkdir k; touch k/inner b"))
    pair.accept(clone, pair.work(clone, "echo 1 > a"))
    assert pair.texts() == {"a": "1", "b": "", "k": KEY}


def test_a_file_that_git_only_hides_stays_on_both_sides_until_it_is_deleted(pair):
    clone = pair.lease("one")
    pair.accept(clone, pair.work(clone, "mkdir d; echo 1 > d/sparse"))
    sparse = "git init -q; git add d; git commit -qm d; git sparse-checkout set other"
    pair.accept(clone, pair.work(clone, f"echo a > .gitignore; {sparse}; test ! -e d"))
    assert pair.texts() == {".gitignore": "a", "a": "0", "d/sparse": "1", "k": KEY}
    sent = pair.mirror.publish(pair.transport, "project", (KEY,))
    clone.transport.fetch(sent.files)
    clone.receive(sent.since, sent.files)
    pair.mirror.accept(pair.transport, clone.lease, clone.stamped(Reply()), sent)
    assert sh(clone.folder, "cat a") == "0\n"
    pair.accept(clone, pair.work(clone, "rm a"))
    assert "a" not in pair.texts()


@pytest.mark.parametrize("place", [".env", "local/b"])
def test_a_file_moved_to_a_path_that_does_not_travel_stays_until_it_is_deleted(pair, place):
    clone = pair.lease("one")
    pair.accept(clone, pair.work(clone, f"echo local > .gitignore; mkdir local; mv a {place}"))
    pair.accept(clone, pair.work(clone, "touch c"))
    assert pair.texts()["a"] == "0"
    pair.accept(clone, pair.work(clone, f"rm {place}"))
    assert "a" not in pair.texts()


def test_only_clones_that_are_old_and_unused_are_removed_with_their_repositories(tmp_path):
    store = Store(tmp_path)
    for name in ("old", "used", "recent"):
        (source := clones.source_of(store, name)).mkdir(parents=True)
        asyncio.run(worktree.fork(str(tmp_path), str(source), name, {}, store.tree([])))
    sh(tmp_path, "cd worktrees; touch -d -8days old used")
    (private := disk.parts_of(store, tmp_path / "worktrees/old")[-1]).mkdir(parents=True)
    disk.Quota(store, 10**9).tidy({"used"})
    assert private.parent.name == "homes" and not private.exists()
    kept = [name + end for name in ("recent", "used") for end in ("", ".json", ".snapshots")]
    assert sh(tmp_path, "ls worktrees").split() == kept

    store.keep([b"a version"])
    (quota := disk.Quota(store, 1)).tidy({"used"})
    assert not quota.has_room
    assert sh(tmp_path, "ls worktrees").split() == kept[3:]
    quota.tidy(set())
    assert not sh(tmp_path, "ls worktrees; find history/objects -type f")


def test_the_git_remote_is_a_url_a_path_or_a_remotes_name(tmp_path):
    sh(tmp_path, "git init -q; git remote add origin https://me:token@example.test/r.git")
    found = [address(given, str(tmp_path)) for given in ("origin", "hub:r.git", "r.git", "/r.git")]
    assert found[1:] == ["hub:r.git", f"{tmp_path}/r.git", "/r.git"]
    assert without_login(found[0]) == "https://example.test/r.git"


def test_room_that_others_free_on_the_disk_does_not_hide_a_workers_growth(tmp_path, monkeypatch):
    usage = SimpleNamespace(used=10**10)
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(disk, "MEASURE_SECONDS", 10**6)
    (quota := disk.Quota(Store(tmp_path), 10**8)).tidy(set())
    due = []
    for change in (6 * 10**7, -(10**9), 6 * 10**7):
        usage.used += change
        due.append(quota.is_due())
    assert due == [False, False, True]
