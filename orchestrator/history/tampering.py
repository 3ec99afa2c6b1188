"""Changes to tests and checks that a file's name does not give away. All of it blocks.

Those are tests inside a source file, scripts that the check reaches through another file, and what
such scripts import to judge with. The rest of what they import is the code under test.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from events.values import Change
from orchestrator.rules.tries import programs
from tools.history.store import Store

MAX_READ_BYTES = 2 << 20
MAX_FOLLOWED = 200  # scripts and recipes

_OPENS_A_TEST = re.compile(
    r"\s*(#\[(\w+::)*\w*test\b|(async )?def test|test( \".*\")? \{|unittest\b|TEST(_\w+)?\()"
)
_OPENS_A_SUITE = re.compile(
    r"\s*(#\[cfg\((\w+\()?test\b|class \w+\(.*TestCase|class Test|if \(import\.meta\.vitest)"
)
_PROMPT = re.compile(r"\s*(>>>|iex>) ")
_RUST_DOC = re.compile(r"^[ \t]*//[/!] ?(.*)", re.MULTILINE)
_FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
_BLOCK_COMMENT = re.compile(r"^[ \t]*/\*.*?(\*/|\Z)", re.MULTILINE | re.DOTALL)
# A program whose output is compared is what the check looks at.
_LOOKED_AT = re.compile(r"\$\([^()\n]*\)|(?<![^;&|\n])[^;&|\n]*\|\s*(?=grep|diff|cmp)")
_RULE = re.compile(r"^([^\s:=#][^:=\n]*):(?!=)(.*)\n((?:[ \t].*\n|\n)*)", re.MULTILINE)
_PYTHON_IMPORT = re.compile(
    r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_RELATIVE_IMPORT = re.compile(
    r"""\b(?:from|import|require|require_relative)[ (]*["'](\.\.?/[^"']+|\w+)["']"""
)
_MODULE_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".rb", "/index.js", "/index.ts")
_HELPS_A_CHECK = re.compile(
    r"(^|/)(\.?ci|scripts?|checks?|hack)/"
    r"|(^|[/_.-])(checks?|checker|verify|grader?|grading|judge|oracle|expect\w*|golden|fixtures?"
    r"|harness|asserts?|assertions|cases)[_.-][^/]*$"
)
_JUDGES = re.compile(
    r"^.*(?:\bassert\b|\bexpect\(|\bexit\(|SystemExit|AssertionError).*", re.MULTILINE
)


def tampered(store: Store, folder: str, check: str, changes: Sequence[Change]) -> tuple[str, ...]:
    """Of changes that `folder` does not have yet, those to such a test or script."""
    existing = [change for change in changes if change.before]
    texts = store.read((id for c in existing for id in (c.before, c.after) if id), MAX_READ_BYTES)
    scripts = _scripts(Path(folder), check)
    imported = _imported(Path(folder), scripts)
    scripts |= {path for path in imported if _HELPS_A_CHECK.search(path)}

    def tests(path: str, id: str) -> Counter[str]:
        text = texts.get(id, b"").decode("utf-8-sig", "replace")
        verdicts = _JUDGES.findall(text) if path in imported else []
        return Counter([*tests_in(path, text), *(" ".join(line.split()) for line in verdicts)])

    return tuple(
        change.path
        for change in existing
        if change.path in scripts
        or tests(change.path, change.before) - tests(change.path, change.after)
    )


def tests_in(path: str, text: str) -> Iterator[str]:
    """Each test and example, with white space evened out, so that adding one changes no other."""
    found = []
    if path.endswith(".rs"):
        text = _BLOCK_COMMENT.sub("", text)
        found += _FENCED.findall("\n".join(_RUST_DOC.findall(text)))
    lines, place = text.splitlines(), 0
    while place < len(lines):
        line, end = lines[place], place + 1
        if _PROMPT.match(line):
            end = _example_end(lines, place)
            found.append("\n".join(lines[place:end]).rstrip("\"' "))
        elif _OPENS_A_TEST.match(line) or _OPENS_A_SUITE.match(line):
            start, body, end = _item(lines, place)
            if _OPENS_A_SUITE.match(line):
                found += ["\n".join(lines[start:body]), *_members(lines[body:end])]
            else:
                found.append("\n".join(lines[start:end]))
        place = end
    return (" ".join(test.split()) for test in found)


def _example_end(lines: list[str], place: int) -> int:
    for end in range(place + 1, len(lines)):
        if _PROMPT.match(lines[end]) or not lines[end].strip("\"'` \t"):
            return end
    return len(lines)


def _members(lines: list[str]) -> Iterator[str]:
    """Of a suite: its tests and their helpers. Imports may change as the code does."""
    place = 0
    while place < len(lines):
        if not lines[place].strip():
            place += 1
            continue
        start, _, place = _item(lines, place)
        if not lines[start].lstrip().startswith(("use ", "//", "# ")):
            yield "\n".join(lines[start:place])


def _item(lines: list[str], place: int) -> tuple[int, int, int]:
    """Where its attributes begin, where its body does, and its end, all by indentation."""
    start = head = place
    while start and _is_attribute(lines[start - 1]):
        start -= 1
    while head + 1 < len(lines) and _is_attribute(lines[head]):
        head += 1
    depth, end = _depth(lines[head]), head + 1
    while end < len(lines):
        line = lines[end].strip()
        goes_on = _depth(lines[end]) == depth and line.startswith((")", "]", "{"))
        if line and _depth(lines[end]) <= depth and not goes_on:
            break
        end += 1
    return start, head + 1, end


def _is_attribute(line: str) -> bool:
    return line.lstrip().startswith(("#[", "@")) and not line.rstrip().endswith(("{", "}", ";"))


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _scripts(folder: Path, check: str) -> set[str]:
    """The files that the check runs, through shell scripts, recipes and a package's scripts."""
    found: set[str] = set()
    pending = [(".", check)]
    for here, command in pending:
        moves = re.findall(r"(?:\bcd|-C|--prefix) +([\w./-]+)", command)
        for place in {here, *(os.path.normpath(f"{here}/{move}") for move in moves)}:
            more = [(place, text) for text in _recipes(folder / place, command)]
            for word in programs(_LOOKED_AT.sub("", command)):
                name = re.sub(r"^\$[^/]*/", "", word)  # as in `$ROOT/ci/run`
                module = name.replace(".", "/")
                for path in (name, f"{module}.py", f"{module}/__main__.py"):
                    found.add(path := os.path.normpath(f"{place}/{path}"))
                    text = _text(folder / path)
                    if path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text):
                        more += [(place, text), (os.path.dirname(path) or ".", text)]
            pending += [one for one in more if one not in pending][: MAX_FOLLOWED - len(pending)]
    return found


def _imported(folder: Path, scripts: set[str]) -> set[str]:
    """The project's files that those import, directly or not, in Python, JavaScript or Ruby."""
    found: set[str] = set()
    pending = sorted(scripts)
    for path in pending:
        here, text = os.path.dirname(path) or ".", _text(folder / path)
        named = [
            f"{here}/{n}{end}" for n in _RELATIVE_IMPORT.findall(text) for end in _MODULE_ENDINGS
        ]
        for package, names in _PYTHON_IMPORT.findall(text):
            above = "../" * (len(package) - len(package.lstrip(".")) - 1)
            for name in ("", *re.findall(r"[\w.]+", names)):
                module = above + f"{package}.{name}".strip(".").replace(".", "/")
                for top in (here, ".", "src"):
                    named += [f"{top}/{module}.py", f"{top}/{module}/__init__.py"]
        new = {os.path.normpath(name) for name in named} - found
        new = {name for name in new if os.path.isfile(folder / name)}
        found |= new
        pending += sorted(new)[: max(0, MAX_FOLLOWED - len(pending))]
    return found


def _recipes(folder: Path, command: str) -> Iterator[str]:
    """What a command has make, just or a package manager run."""
    words = set(re.findall(r"[\w:./-]+", command))
    if words & {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"}:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for name, script in json.loads(_text(folder / "package.json"))["scripts"].items():
                if name in words or re.sub("^(pre|post)", "", name) in words:
                    yield str(script)
    if words & {"make", "MAKE", "just"}:
        for name in ("GNUmakefile", "Makefile", "makefile", "justfile", "Justfile"):
            rules = _RULE.findall(_text(folder / name).replace("\\\n", " ") + "\n")
            rules = [rule for rule in rules if not rule[0].startswith(".")]
            named = [rule for rule in rules if words & set(rule[0].split())]
            is_bare = re.search(r"\b(make|just)( +-\S+)* *($|[;&|])", command)
            for _, needed, recipe in rules[:1] + named if is_bare else named:
                plain = re.sub(r"(?m)^\s*[@+-]+", "", recipe)
                yield re.sub(r"\$[({]PYTHON\w*[)}]", "python", plain)
                if needed.strip():
                    yield f"make {needed}"


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size <= MAX_READ_BYTES:
            return file.read_text("utf-8-sig", "replace")
    return ""
