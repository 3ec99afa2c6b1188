"""Work on many files must not start processes for each."""

import subprocess
from collections import Counter

import pytest

from events.blobs import blob_id
from events.values import Change
from tools.git.run import Git
from tools.history import merge
from tools.history.copies import Comparer
from tools.history.names import FILE
from tools.history.store import Store
from tools.history.undo import causes
from tools.history.worktrees import conflicts


@pytest.fixture
def started(monkeypatch):
    """How often each git command ran."""
    commands, run = Counter(), subprocess.run

    def counting(line, **options):
        commands[next(w for w in map(str, line[1:]) if w[0] != "-" and "=" not in w)] += 1
        return run(line, **options)

    monkeypatch.setattr(subprocess, "run", counting)
    return commands


def edited_on_both_sides(store, folder, number):
    base = b"first %d\n\n\nlast\n" % number
    theirs = base.replace(b"last", b"theirs")
    store.keep([base, theirs])
    (folder / f"{number}.txt").write_bytes(base.replace(b"first", b"ours"))
    return Change(f"{number}.txt", blob_id(base), blob_id(theirs), FILE, FILE)


def test_a_merge_of_many_texts_starts_one_process_for_each(tmp_path, started):
    store = Store(tmp_path / "state")
    changes = [edited_on_both_sides(store, tmp_path, number) for number in range(20)]
    started.clear()
    merge.apply(store, str(tmp_path), changes)
    assert (tmp_path / "7.txt").read_text() == "ours 7\n\n\ntheirs\n"
    assert started.pop("merge-file") == 20 and started.total() < 15


def test_showing_many_conflicts_starts_two_processes_for_each(tmp_path, started):
    store = Store(tmp_path / "state")
    changes = [edited_on_both_sides(store, tmp_path, number) for number in range(20)]
    for change in changes:
        (tmp_path / change.path).write_text("all of it rewritten\n")
    started.clear()
    with pytest.raises(conflicts.Conflicting) as raised:
        conflicts.settle(store, str(tmp_path), changes, markers=False)
    assert len(raised.value.paths) == 20
    assert started.pop("merge-file") == 40 and started.total() < 15


def test_a_version_that_is_gone_stops_only_its_own_merge(tmp_path):
    store = Store(tmp_path / "state")
    *changes, last = [edited_on_both_sides(store, tmp_path, number) for number in range(3)]
    changes.append(Change(last.path, blob_id(b"gone"), last.after, FILE, FILE))
    assert merge.obstacles(store, str(tmp_path), changes) == {"2.txt": causes.CONFLICTING}


def test_lines_that_all_files_share_are_looked_up_once(tmp_path, started):
    header = {b"# All rights reserved", b"import collections"}
    (tmp_path / "old.py").write_bytes(b"\n".join(header))
    git = Git(tmp_path)
    for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
        git(*words)
    comparer = Comparer(git, "HEAD")
    files = [header | {b"value_%d = %d" % (n, line) for line in range(3)} for n in range(10)]
    assert not any(comparer.came_from(a, b) for a in files for b in files if a is not b)
    assert started["grep"] == 1
    assert comparer.came_from(files[0] | {b"one more line"}, files[0])
