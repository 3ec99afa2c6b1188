"""Looking at folders that another process changes meanwhile."""

import os

import pytest

from events.home.listing import modified_at
from events.home.paths import Home
from orchestrator.settings import trust
from tools.files.status import TEMPORARY
from tools.git.run import drafts_in
from tools.history import prune
from tools.history.store import Store


@pytest.mark.parametrize("find", [lambda store: drafts_in(store.objects), prune.litter])
@pytest.mark.parametrize("name", ["cd", "tmp_objdir-incoming"])
def test_drafts_are_found_though_a_git_at_work_removes_a_folder(tmp_path, monkeypatch, find, name):
    store, scandir = Store(tmp_path), os.scandir
    draft, going = store.objects / "ab/tmp_obj_1", store.objects / name
    for folder in (draft.parent, going):
        folder.mkdir()
    draft.touch()
    os.utime(draft, (0, 0))

    def listing(path):
        if str(path) == str(going):
            going.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", listing)
    assert list(find(store)) == [draft] and not going.exists()


def test_files_are_in_order_of_age_without_those_that_went(tmp_path):
    for name, at in (("new", 20), ("old", 10)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (at, at))
    found = modified_at(tmp_path / name for name in ("new", "gone", "old"))
    assert list(found.items()) == [(tmp_path / "old", 10), (tmp_path / "new", 20)]


def test_a_note_for_trust_that_is_half_written_or_gone_is_not_read(tmp_path):
    home = Home(tmp_path)
    trust.await_review(home, "/project", "server", "It runs changed code")
    folder = home.of_project("/project") / "unreviewed"
    (folder / f"{TEMPORARY}1").write_text("It ru")
    (folder / "listed").symlink_to("gone")
    assert trust.unreviewed(home, "/project") == ["It runs changed code"]
