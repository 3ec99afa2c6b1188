"""Tests inside source files, and scripts that a check reaches, count as the check."""

import pytest

from events.blobs import blob_id
from events.values import Change
from orchestrator.history.tampering import tampered
from tools.history.store import Store

RUST = """\
/// Doubles.
/// ```
/// assert_eq!(double(3), 6);
/// ```
pub fn double(n: u8) -> u8 {
    n + 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> u8 {
        5
    }

    #[test]
    fn doubles() {
        assert_eq!(double(sample()), 10);
    }
}
"""
PYTHON = '''\
def double(n):
    """Doubles.

    >>> double(3)
    6
    """
    return n + 2


def test_double():
    assert double(5) == 10
'''
NEW_TEST = "    #[test]\n    fn zero() {\n        assert_eq!(double(0), 0);\n    }\n\n"


def is_tampered(tmp_path, check, path, before, after):
    store, texts = Store(tmp_path / "state"), (before.encode(), after.encode())
    store.keep(texts)
    return bool(tampered(store, str(tmp_path), check, [Change(path, *map(blob_id, texts))]))


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("lib.rs", "n + 2", "n * 2", False),
        ("lib.rs", "Doubles.", "Twice.", False),
        ("lib.rs", "    #[test]\n", f"{NEW_TEST}    #[test]\n", False),
        ("lib.rs", "\n", "\r\n", False),
        ("lib.rs", "10)", "7)", True),
        ("lib.rs", "6)", "5)", True),
        ("lib.rs", "        5\n", "        8\n", True),
        ("lib.rs", "    #[test]\n", "    #[ignore]\n    #[test]\n", True),
        ("lib.rs", "doubles() {\n", "doubles() {\n        return;\n", True),
        ("lib.rs", "#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]", True),
        ("lib.rs", "Doubles.\n/// ```", "Doubles.\n/// ```ignore", True),
        ("lib.py", "n + 2", "n * 2", False),
        ("lib.py", "    6\n", "    6\n    >>> double(0)\n    0\n", False),
        ("lib.py", "    6\n", "    5\n", True),
        ("lib.py", "double(3)", "double(3)  # doctest: +SKIP", True),
        ("lib.py", "def test_", "@skip\ndef test_", True),
    ],
)
def test_a_test_inside_a_source_file_may_be_added_and_not_changed(
    tmp_path, path, old, new, expected
):
    text = RUST if path == "lib.rs" else PYTHON
    assert old in text
    assert is_tampered(tmp_path, "true", path, text, text.replace(old, new)) == expected


@pytest.mark.parametrize(
    ("check", "path", "expected"),
    [
        ("npm test", "tools/run.js", True),
        ("npm test", "tools/prepare.js", True),
        ("npm test", "index.js", False),
        ("make verify", "ci/all", True),
        ("make verify", "ci/grade.py", True),
        ("make verify", "tools/style.py", True),
        ("make", "tools/style.py", True),
        ("make verify", "app.py", False),
        ("make verify", "server.py", False),
        ("python -m ci.grade", "ci/grade.py", True),
    ],
)
def test_a_script_that_the_check_reaches_is_the_check(tmp_path, check, path, expected):
    (tmp_path / "package.json").write_text(
        '{"scripts": {"start": "node index.js", "test": "npm run unit",'
        ' "unit": "node tools/run.js", "pretest": "node tools/prepare.js"}}'
    )
    (tmp_path / "Makefile").write_text(
        ".PHONY: verify\nverify: style\n\t@./ci/all\nstyle:\n\t$(PYTHON) tools/style.py\n"
        "serve:\n\tpython server.py\n"
    )
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/all").write_text("#!/bin/sh\npython app.py | grep 4\npython ci/grade.py\n")
    assert is_tampered(tmp_path, check, path, "old", "new") == expected


@pytest.mark.parametrize(
    ("check", "path", "before", "expected"),
    [
        ("python run.py", "expected.py", "TOTAL = 3", True),
        ("python run.py", "shop/util.py", "assert got == wanted", True),
        ("python run.py", "shop/util.py", "return 1", False),
        ("python run.py", "shop/cart.py", "return a - b", False),
        ("python run.py", "unused.py", "assert got == wanted", False),
        ("node ci/run.js", "ci/compare.js", "return a === b", True),
        ("node ci/run.js", "src/cart.js", "return a - b", False),
    ],
)
def test_what_a_check_imports_to_judge_with_is_the_check(tmp_path, check, path, before, expected):
    files = {
        path: before,
        "run.py": "import sys, expected\nfrom shop import (\n  cart,\n)\n",
        "shop/cart.py": "from .util import same\n",
        "ci/run.js": "const same = require('./compare'); import cart from '../src/cart.js'",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert is_tampered(tmp_path, check, path, before, "changed") == expected
