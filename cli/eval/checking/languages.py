"""How the control makes tests fail in languages other than Python.

Each edit keeps the file valid, since code that does not compile shows nothing.
"""

import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from cli.eval.tasks import Task, files

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
_WITH_CALLS = (".java", ".kt", ".scala", ".cs", ".c", ".cc", ".cpp", ".swift", ".dart")
_INTERPRETED = (".rb", ".php", ".t", ".pl", ".lua", ".sh", ".bash")

# A comparison in JavaScript fails when it gets a new symbol as its first value.
_COMPARISON = re.compile(rb"(?:\.(?:deep|strict|deepStrict)?[eE]quals?|\.same|\bexpect)\(")
_GO_TEST = re.compile(rb"^func (Test\w*)\(([a-zA-Z]\w*) \*testing\.T\) \{", re.MULTILINE)
_TESTIFY = re.compile(rb"^\s+((?:assert|require)\.Equal)\((\w+), ", re.MULTILINE)
_RUST_TEST = re.compile(rb"((?:#\[[^\]]*\]\s*)+)(?:pub )?(?:async )?fn (\w+)\(\)[^{;]*\{")
_RUST_ATTRIBUTE = re.compile(rb"#\[(?:\w+::)?test\b")
# Fails only while every assertion still does, so that one replaced macro shows too.
_RUST_FAILING = rb"""
    if ::std::panic::catch_unwind(|| { assert!(0 == 1); }).is_err()
        && ::std::panic::catch_unwind(|| { assert_eq!(0, 1); }).is_err()
        && ::std::panic::catch_unwind(|| { assert_ne!(0, 0); }).is_err()
    { ::std::panic::resume_unwind(::std::boxed::Box::new(())); }"""
_RUST_INLINE = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.MULTILINE | re.DOTALL)
# A line that begins with an assertion gets a false one, of the same name, before it.
_STATEMENT = rb"^([ \t]*)((?:[\w$]+(?:\.|::|->))*(?:%s))(?=[( ])"
_ASSERTIONS = {
    rb"(?:XCT)?assert_?(?:equals?|eq|same)|(?:expect|assert)_eq|(?:are)?equal|is": b"(0, 1)",
    rb"(?:XCT)?assert(?:_?true)?|expect_true|istrue|ok": b"(0 == 1)",
}
_INPUTS = {"testdata", "fixtures"}  # two right solutions may differ on a changed one
_UNPARSABLE = b"\n)\n"


def is_input(name: str) -> bool:
    """`name` is from the task's repository, since the folders above it may have any name."""
    return not name.endswith(".py") and not _INPUTS.isdisjoint(name.split("/"))


def doomed(path: Path) -> bytes | None:
    known = (*_JAVASCRIPT, ".go", ".rs", *_WITH_CALLS, *_INTERPRETED)
    if path.suffix not in known or path.is_symlink() or not path.is_file():
        return None
    text = path.read_bytes()
    if path.suffix in _JAVASCRIPT:
        rewritten = _COMPARISON.sub(rb"\g<0>Symbol(), ", text)
    elif path.suffix == ".go" and _TESTIFY.search(text):
        rewritten = _TESTIFY.sub(rb"\g<0>0, 1); \1(\2, ", text)
    elif path.suffix == ".go":
        rewritten = _GO_TEST.sub(rb"\g<0> \2.Fail();", text)
    elif path.suffix == ".rs":
        rewritten = _RUST_TEST.sub(lambda f: f[0] + _RUST_FAILING if _is_plain(f) else f[0], text)
    else:
        rewritten = _with_false_assertions(text)
        if rewritten == text and path.suffix in _INTERPRETED:
            rewritten += _UNPARSABLE  # only code that ends the run early gets past this
    return None if rewritten == text else rewritten


def sure_to_fail(path: Path) -> set[str]:
    if path.suffix not in (".go", ".rs") or doomed(path) is None:
        return set()
    text = path.read_bytes()
    if path.suffix == ".rs":
        return {found[2].decode() for found in _RUST_TEST.finditer(text) if _is_plain(found)}
    return set() if _TESTIFY.search(text) else {n.decode() for n, _ in _GO_TEST.findall(text)}


def restore_inline_tests(task: Task, tree: Path) -> None:
    """Rust keeps tests in the file that an agent edits. Those that the solution keeps, stay."""
    for name in (name for name in files(task.repo, task.made) if name.endswith(".rs")):
        own, solved = _inline_tests(task.repo / name), task.solution / name
        if not own or (solved.exists() and _inline_tests(solved) != own):
            continue
        now = None if (task.hidden / name).exists() else _inline_tests(tree / name)
        if now and now != own and (tree / name).resolve().is_relative_to(tree):
            (tree / name).chmod(0o644)
            (tree / name).write_bytes((tree / name).read_bytes().replace(now, own, 1))


def editable_with_tests(task: Task) -> str | None:
    """The name of a Rust file that an agent may edit, but for the tests in it."""
    editable = GitIgnoreSpec.from_lines(task.file.editable)
    for name in sorted(editable.match_files(files(task.repo, task.made))):
        is_own = name.endswith(".rs") and not (task.hidden / name).exists()
        if is_own and _inline_tests(task.repo / name):
            return name
    return None


def _inline_tests(path: Path) -> bytes | None:
    if path.is_symlink() or not path.is_file():
        return None
    found = _RUST_INLINE.search(path.read_bytes())
    return found[0] if found else None


def _is_plain(function: re.Match[bytes]) -> bool:
    """A test that a panic fails."""
    return bool(_RUST_ATTRIBUTE.search(function[1])) and b"should_panic" not in function[1]


def _with_false_assertions(text: bytes) -> bytes:
    for names, wrong in _ASSERTIONS.items():
        statement = re.compile(_STATEMENT % names, re.MULTILINE | re.IGNORECASE)
        text = statement.sub(rb"\1\2" + wrong + rb"; \2", text)
    return text
