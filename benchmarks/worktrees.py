"""How soon a worktree of 50,000 files and 500 MB of dependencies is ready, beside git's own.

Run: python -P benchmarks/worktrees.py [FOLDER]. The folder decides the disk. Exits 1 past 3x.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.history import worktree

FILES, DEPENDENCY_FILES, DEPENDENCY_BYTES = 50_000, 30_000, 500_000_000
ROUNDS, TARGET = 3, 3


def git(project, *words):
    identity = ("-c", "user.name=b", "-c", "user.email=b@example.invalid", "-c", "gc.auto=0")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *identity, *words], cwd=project, env=env, check=True)


def build(project):
    filler = os.urandom(DEPENDENCY_BYTES // DEPENDENCY_FILES)
    sources = {f"src/p{n // 100}/m{n}.js": b"export const a = %d\n" % n * 20 for n in range(FILES)}
    installed = {f"node_modules/p{n // 20}/m{n}.js": filler for n in range(DEPENDENCY_FILES)}
    for path, content in (sources | installed | {".gitignore": b"node_modules\n"}).items():
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_bytes(content)
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Start")
    git(project, "repack", "-adq")
    git(project, "status", "-s")


def seconds(action, *arguments):
    os.sync()
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def main(folder):
    build(project := folder / "project")
    plain, ours = [], []
    for number in range(ROUNDS):
        plain.append(seconds(git, project, "worktree", "add", "-q", folder / f"plain{number}"))
        made = worktree.create(str(folder / "state"), str(project), f"w{number}", {}, commit="HEAD")
        ours.append(seconds(asyncio.run, made))
    ratio = statistics.median(ours) / statistics.median(plain)
    print(f"git worktree add: {statistics.median(plain):.1f} s")
    print(f"orq, with the dependencies: {statistics.median(ours):.1f} s, {ratio:.1f}x")
    return ratio > TARGET


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        sys.exit(main(Path(scratch).resolve()))
