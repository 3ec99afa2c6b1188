"""What a replaced file keeps."""

import os
import time

import pytest

from events.blobs import blob_id
from tools.files import atomic, swap
from tools.files.paths import Place


def test_a_replaced_file_keeps_its_extended_attributes(tmp_path):
    (file := tmp_path / "f").write_text("old")
    try:
        os.setxattr(file, "user.origin", b"mine")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    place = Place(str(tmp_path), "f")
    assert atomic.write(place, atomic.read(place), b"new", "job")
    assert (file.read_text(), os.getxattr(file, "user.origin")) == ("new", b"mine")


def in_place(file, text):
    file.write_text(text)


def by_rename(file, text):
    (new := file.with_name("swp")).write_text(text)
    new.replace(file)


@pytest.mark.parametrize("save", [in_place, by_rename])
@pytest.mark.parametrize(("exists", "saves"), [(True, 1), (True, 2), (False, 1)])
def test_a_save_in_the_instant_before_the_rename_is_not_lost(
    tmp_path, monkeypatch, save, exists, saves
):
    file, place, rename = tmp_path / "f", Place(str(tmp_path), "f"), swap._call
    if exists:
        file.write_text("old")
    texts = [f"save {number}" for number in range(saves)]

    def late(*arguments):
        if texts:
            time.sleep(0.01)  # file times are coarse
            save(file, texts.pop())
        rename(*arguments)

    monkeypatch.setattr(swap, "_call", late)
    assert not atomic.write(place, atomic.read(place), b"new", "job")
    assert file.read_text() == "save 0" and os.listdir(tmp_path) == ["f"]


@pytest.mark.parametrize(("draft", "then"), [("saved", "saved"), ("old", "new"), ("ne", "new")])
def test_a_save_that_a_crash_left_displaced_is_put_back(tmp_path, draft, then):
    (file := tmp_path / "f").write_text("new")
    (tmp_path / atomic._draft_name("job")).write_text(draft)
    atomic.recover(Place(str(tmp_path), "f"), blob_id(b"old"), blob_id(b"new"), "job")
    assert file.read_text() == then and os.listdir(tmp_path) == ["f"]
