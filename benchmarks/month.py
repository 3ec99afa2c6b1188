"""A month in a minute: many requests, with worktrees and a large file that keeps changing.

Run: python benchmarks/month.py [REQUESTS]
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))

from rig import call, finish, require, scripted, timed

from events.home.files import bytes_under

LARGE_BYTES = 20_000_000
SOURCE_FILES = 200
WORKTREE_EVERY = 10  # requests; the last worktree's work is never integrated


def work(orq, model, requests):
    orq.write(".gitignore", "*.db\n")
    for number in range(SOURCE_FILES):
        orq.write(f"src/file{number}.py", f"value = {number}\n" * 100)
    orq.commit()
    orq.write("dev.db", os.urandom(LARGE_BYTES))
    for number in range(1, requests + 1):
        task = f"task {number}."
        if number % WORKTREE_EVERY:
            line = (
                f"echo {number} | dd of=dev.db bs=1 seek={number * 999} conv=notrunc status=none; "
                f"echo '# {number}' >> src/file{number % SOURCE_FILES}.py"
            )
            model.on(task, call("ejecutar", comando=line), "done")
            finish(orq, task, "Ana", yes=True)
            continue
        name, part = f"Helper{number}", f"part {number}."
        model.on(
            task,
            call("abrir", colegas=[{"nombre": name, "tarea": part, "aislado": True}]),
            "waiting",
            "done",
        )
        model.on(part, call("ejecutar", comando=f"echo {number} > part{number}.py"), "done")
        finish(orq, task, f"Lead{number}", yes=True)
        if number + WORKTREE_EVERY <= requests:
            orq.act("integrate", name)


def undoable(orq):
    """Of Ana's requests: how many still have the large file's version, and the source file's."""
    latest, large, small = orq.agents()["Ana"]["request"], 0, 0
    for number in range(1, latest + 1):
        plan = orq.post("/agents/undo/plan", agent="Ana", request=number)
        large += not any("No copy" in left["why"] for left in plan["left"])
        small += any(file["path"].startswith("src/") for file in plan["files"])
    return latest, large, small


def main(requests):
    with scripted() as (orq, model):
        orq.home.settings.write_text("history.limit_mb = 100000\n")  # so that only gc frees
        print(f"{requests} requests: {timed(lambda: work(orq, model, requests)):.0f} s")
        before = bytes_under(orq.home.folder)
        seconds = timed(lambda: print(orq.run("gc").stderr))
        after = bytes_under(orq.home.folder)
        print(f"State: {before / 1e6:.0f} MB, then {after / 1e6:.0f} MB; gc: {seconds:.0f} s")
        total, large, small = undoable(orq)
        print(f"Of {total} requests, {small} can undo their source file and {large} the large one")
        orq.run("undo", "Ana", "--all", "--yes")
        require(not orq.git("status", "--short", "src"), "every source file to be as it was")
        print("`orq undo Ana --all` restored every file")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
