"""On a large tree: what history adds to a command, and what an edit costs.

Run: python benchmarks/history.py [FILES]
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from events.codec import encode
from events.values import Plan
from tools import catalog, pipeline
from tools.history import snapshots
from tools.tool import Context, Outcome

ROUNDS = 15
FIRST_ROUNDS = 5
EDITS = 100
SMALL_FILES = 20
FILES_PER_FOLDER = 20


def make_tree(folder: Path, files: int, *, commit: bool = True, ignored: bool = False) -> None:
    for number in range(files):
        group = number // FILES_PER_FOLDER
        path = folder / f"part{group // 50}" / f"module{group}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)
    (folder / ".gitignore").write_text("part*\n" if ignored else "*.log\nbuild/\n")
    time.sleep(2)  # git reads a file again for as long as it is as new as the index
    line = "git -c user.name=b -c user.email=b@b -c gc.auto=0 commit -qm start"
    rest = f"git add -A && {line} && git gc -q" if commit else "true"
    subprocess.run(f"git init -q && {rest}", shell=True, cwd=folder, check=True)


async def first_change(folder: str, home: str, label: str, rounds: int = 1) -> None:
    """Each round has a new state folder, and includes the keeper's start."""
    status, ours = [], []
    for number in range(rounds):
        for _ in range(2):  # the first may refresh the index
            start = time.perf_counter()
            subprocess.run(["git", "status"], cwd=folder, capture_output=True, check=True)
        status.append(time.perf_counter() - start)
        context, new = Context(folder, f"{home}{number}", "first-1"), Path(folder, "new.py")
        start = time.perf_counter()
        await snapshots.begin(context)
        new.touch()
        changes = await snapshots.changes_of(context)
        ours.append(time.perf_counter() - start)
        new.unlink()
        if len(changes or ()) != 1:
            raise SystemExit(f"Wrong changes: {changes}")
    here, there = statistics.median(ours) * 1e3, statistics.median(status) * 1e3
    print(f"the first change in {label} files: {here:.0f} ms, git status {there:.0f} ms")


async def compare(context: Context, label: str, path: str) -> None:
    """Rounds alternate, so that both sides meet the same load."""
    status, added = [], []
    for number in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run(["git", "status"], cwd=context.folder, capture_output=True, check=True)
        middle = time.perf_counter()
        context.job = f"{label}-{number}"
        await snapshots.begin(context)
        if path:
            Path(context.folder, path.format(number)).write_text(f"{label} {number}\n")
        changes = await snapshots.changes_of(context)
        added.append(time.perf_counter() - middle)
        status.append(middle - start)
        if len(changes) != bool(path):
            raise SystemExit(f"Wrong changes: {changes}")
    ours, theirs = statistics.median(added), statistics.median(status)
    print(f"{label}: {ours * 1e3:.1f} ms, git status {theirs * 1e3:.0f} ms, {ours / theirs:.2f}x")


async def call(context: Context, name: str, **arguments: str) -> None:
    tool, data = catalog.TOOLS[name], encode(arguments)
    result: Plan | Outcome = await pipeline.inspect(tool, data, context, ())
    if isinstance(result, Plan):
        result = await pipeline.run(tool, data, result, context, asyncio.Event(), (), 30_000)
    if result.error:
        raise SystemExit(result.text)
    context.seen |= result.seen


async def compare_edits(large: Context, small: Context) -> None:
    path, seconds = "part0/module0/edited.py", {large.folder: [], small.folder: []}
    for context, name in ((large, "a"), (small, "b")):  # equal versions would be stored only once
        await call(context, "escribir", ruta=path, contenido=f"{name} = 0;")
    for n in range(EDITS):
        for context in (large, small):
            start = time.perf_counter()
            await call(context, "editar", ruta=path, viejo=f"{n};", nuevo=f"{n + 1};")
            seconds[context.folder].append(time.perf_counter() - start)
    here, there = (statistics.median(times) * 1e3 for times in seconds.values())
    print(f"an edit: {here:.2f} ms, and {there:.2f} ms in a tree of {SMALL_FILES} files")


async def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["HOME"] = root
        context = Context(str(Path(root, "tree").resolve()), f"{root}/home", "job")
        make_tree(Path(context.folder), files)
        await first_change(context.folder, f"{root}/first", "clean", FIRST_ROUNDS)
        await snapshots.mark(context)
        await compare(context, "a command that changes nothing", "")
        await compare(context, "a command that edits a file", "part0/module0/file0.py")
        await compare(context, "a command that creates a file", "part0/module1/new{}.py")
        small = Context(str(Path(root, "small").resolve()), context.home, "job")
        make_tree(Path(small.folder), SMALL_FILES)
        await compare_edits(context, small)
        for kind in ("untracked", "ignored"):
            folder = Path(root, kind).resolve()
            make_tree(folder, files, commit=False, ignored=kind == "ignored")
            await first_change(str(folder), f"{root}/home-{kind}", kind)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
