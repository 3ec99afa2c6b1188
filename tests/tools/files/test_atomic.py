"""What a replaced file keeps."""

import os

import pytest

from tools.files import atomic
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
