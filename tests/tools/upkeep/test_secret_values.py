"""The shapes in which a secret is still found."""

import base64
import bz2
import gzip
import lzma
import zipfile
from io import BytesIO
from urllib.parse import quote

import pytest

from tools.files.secrets import MASK
from tools.upkeep.secret_values import SecretValues

VALUE = "hunter2/a8f3?k2>l9"


def zipped(data):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.gz", gzip.compress(data))
    return file.getvalue()


@pytest.mark.parametrize("shift", [50, 51, 52])
@pytest.mark.parametrize(
    "encode",
    [
        *(base64.encodebytes, base64.urlsafe_b64encode, base64.b16encode),
        *(gzip.compress, bz2.compress, lzma.compress, zipped),
        lambda data: data.decode().encode("utf-16"),
        lambda data: quote(data, safe="").encode(),
    ],
)
def test_a_value_is_found_in_common_encodings_and_archives(encode, shift):
    secrets, before = SecretValues([VALUE]), b"x" * shift
    assert secrets.are_in(encode(before + VALUE.encode() + b" and more"))
    assert not secrets.are_in(encode(before + b"nothing of the kind"))


def test_a_value_is_masked_across_the_lines_of_base64():
    text = base64.encodebytes(b"x" * 50 + VALUE.encode()).decode()
    masked = SecretValues([VALUE]).masked(text)
    assert MASK in masked and len(masked.replace(MASK, "")) < len(text) - len(VALUE)
