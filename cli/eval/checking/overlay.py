"""The files that a check gets: the task's own, and of the agent's only those that are editable.

A pattern in `editable` never reaches what the check depends on. Only an exact path does.
"""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from cli.errors import USAGE, Failure
from cli.eval.tasks import Task, files, fingerprint

MAX_SOLUTION_BYTES = 2**30
TESTS = (
    *("test", "tests", "__tests__", "testdata", "spec", "test_*", "test.*", "tests.*"),
    *("*_test.*", "*.test.*", "*.spec.*", "*_spec.*", "conftest.py"),
)
# Tests, and what test runners load by themselves.
GUARDED = GitIgnoreSpec.from_lines(
    [
        *TESTS,
        *("*.pth", "*.pyc"),
        *("*.dist-info", "*.egg-info", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
        *("tox.ini", "setup.cfg", "pyproject.toml", "Makefile", "makefile", "GNUmakefile"),
        *("package.json", ".npmrc", "node_modules", "*.config.*", "Cargo.toml", ".cargo"),
        *(".venv", "venv"),
    ]
)
SHADOWED = sys.stdlib_module_names | {
    *("sitecustomize", "usercustomize", "pytest", "_pytest", "pluggy", "iniconfig", "py"),
    *("packaging", "pygments", "orq_results"),
}


class TooLarge(Exception):
    pass


def lay_hidden(task: Task, tree: Path) -> None:
    _lay_over(task, task.hidden, tree)


def lay_solution(task: Task, work: Path) -> None:
    """Makes the copy that a perfect agent would leave."""
    work.mkdir()
    for name in files(task.repo, task.made):
        _put(task.repo, work, name)
    _lay_over(task, task.solution, work)


def _lay_over(task: Task, layer: Path, tree: Path) -> None:
    for name in files(layer):
        _remove(tree, name)
        if not _put(layer, tree, name):
            clash = f"{layer.name}/{name} collides with a path of repo/"
            raise Failure(f"{task.name}: {clash}.", USAGE)


def tests(task: Task, tree: Path) -> set[str]:
    return {*files(task.hidden), *GUARDED.match_files(files(tree, task.made))}


def take_solution(task: Task, work: Path, tree: Path) -> list[str]:
    """Brings the agent's changes into `tree`, and returns those that were left out."""
    present = set(files(work, task.made))
    changed, taken = _changes(task, work, present)
    if sum(_size(work / name) for name in present.intersection(taken)) > MAX_SOLUTION_BYTES:
        raise TooLarge(f"its changed files are over {MAX_SOLUTION_BYTES:,} bytes")
    for name in taken:
        _remove(tree, name)
    lost = [name for name in taken if name in present and not _put(work, tree, name)]
    return sorted(changed.difference(taken).union(lost))


def _changes(task: Task, work: Path, present: set[str]) -> tuple[set[str], list[str]]:
    """What the agent changed, added or deleted, and the part of it that the check gets."""
    original, hidden = set(files(task.repo, task.made)), set(files(task.hidden))
    editable = GitIgnoreSpec.from_lines(task.file.editable)
    named = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", task.file.check)}
    modules = {word.replace(".", "/") for word in re.findall(r"-m\s+([\w.]+)", task.file.check)}
    named |= {module + ending for module in modules for ending in (".py", "/__main__.py")}

    def counts(name: str) -> bool:
        guarded = GUARDED.match_file(name) or name in named or _shadows(task.repo, name, modules)
        by_pattern = editable.match_file(name) and not guarded
        return name not in hidden and (name in task.file.editable or by_pattern)

    changed = original ^ present
    changed -= _built(task, present - original)
    changed |= {name for name in original & present if not _same(task.repo / name, work / name)}
    return changed, sorted(filter(counts, changed))


def _built(task: Task, new: set[str]) -> set[str]:
    """Where everything is editable, what git ignores is the output of builds, and no solution."""
    rules = task.repo / ".gitignore"
    if "*" not in task.file.editable or not rules.is_file():
        return set()
    with suppress(ValueError):  # a pattern that git would pass over
        ignored = GitIgnoreSpec.from_lines(os.fsdecode(rules.read_bytes()).splitlines())
        return set(ignored.match_files(new)).difference(task.file.editable)
    return set()


def _shadows(repo: Path, name: str, modules: set[str]) -> bool:
    """Whether it is, or is in, a new Python module that could be imported instead of a real one."""
    path = Path(name)
    return path.suffix in ("", ".py", ".so") and any(
        ((module := part.name.partition(".")[0]) in SHADOWED or module in modules)
        and not os.path.lexists(repo / part)
        and not os.path.lexists(repo / part.parent / "__init__.py")
        for part in (path, *path.parents)
    )


def _same(original: Path, other: Path) -> bool:
    with suppress(PermissionError):
        return _size(original) == _size(other) and fingerprint(original) == fingerprint(other)
    return False


def _size(path: Path) -> int:
    return path.lstat().st_size


def _direct(tree: Path, name: str) -> bool:
    """Whether no link lies on the way, which could lead out of the tree."""
    return not any((tree / parent).is_symlink() for parent in Path(name).parents)


def _remove(tree: Path, name: str) -> None:
    if _direct(tree, name) and ((tree / name).is_symlink() or (tree / name).is_file()):
        (tree / name).unlink()


def _put(source: Path, tree: Path, name: str) -> bool:
    """Copies a file or link, unless something is in its way or it cannot be read."""
    if _direct(tree, name) and not os.path.lexists(tree / name):
        with suppress(FileExistsError, NotADirectoryError, PermissionError):
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, tree / name, follow_symlinks=False)
            return True
    return False
