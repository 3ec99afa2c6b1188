"""Takes each step of a day's work with a disk that is nearly full, and then again with room.

test_state_folder.py runs it as `nearly_full.py DISK ROOM...`, where DISK is small.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from crashing import Forked
from full_disk import FREELY, filled, problem
from harness import ApiError, ModelServer, Orq, call, until

from events.home.files import bytes_under

PHOTO_BYTES = 1_000_000
PHOTOS = 4
LITTER = ("**/tmp_*", "**/.orq-tmp-*", "**/events.db.new*", "own/state/history/tmp/*")


def ask(orq, task, agent):
    """A refusal is clean too. One that is held up goes on once there is room."""
    with suppress(ApiError):
        sent = orq.submit(task, agent, new=True, **FREELY)
        until(lambda: problem(orq) or orq.events(sent, "result_returned"))


def command(orq, *words):
    done = orq.run(*words, status=None)
    assert "Traceback" not in done.stderr and "daemon logs" not in done.stderr, done.stderr
    print(" ", words[0], done.returncode, (done.stderr or done.stdout).strip()[-100:], flush=True)


def day(orq, disk, room):
    name = f"Ana{room}"
    orq.send("change", name, new=True, **FREELY)
    changed = orq.read("a")
    steps = (
        lambda: ask(orq, "question", f"Zoe{room}"),
        lambda: ask(orq, "touch the photos", f"Zoe{room}"),
        lambda: ask(orq, "isolate", f"Zoe{room}"),
        lambda: command(orq, "diff", name),
        lambda: command(orq, "fork", name, "--at", orq.events(orq.agents()[name])[-1]["seq"]),
        lambda: command(orq, "backup", disk / f"{room}.db"),
        lambda: command(orq, "gc"),
        lambda: command(orq, "undo", name, "--yes"),
        lambda: command(orq, "forget", f"Zoe{room}", "--yes"),
    )
    for step in steps:
        with filled(disk, room):
            step()
        orq.start()
        until(lambda: not problem(orq))
        until(lambda: all(view["state"] == "idle" for view in orq.agents().values()))
        until(lambda: not [path for kind in LITTER for path in disk.glob(kind)], 5)
    if orq.read("a") == changed:
        orq.run("undo", name, "--yes")
    assert orq.read("a") == "mine\n"
    orq.run("gc", "--all", "--yes", "--keep", "0")


def main(disk, rooms):
    model = ModelServer()
    orq = Orq(Forked(disk / "own"), model, disk)
    orq.write("a", "mine\n")
    orq.commit()
    for number in range(PHOTOS):
        orq.write(f"photo{number}", os.urandom(PHOTO_BYTES))
    model.on("question", "answer", forever=True)
    model.on("change", call("ejecutar", comando="echo changed > a"), "done")
    model.on("touch", call("ejecutar", comando="for p in photo*; do echo >> $p; done"), "done")
    model.on("isolate", call("abrir", colegas=[{"aislado": True}]), "done")
    try:
        orq.send("question", "First")
        assert bytes_under(orq.home.folder / "history") < PHOTO_BYTES
        for room in rooms:
            print(f"With {room} bytes free", flush=True)
            day(orq, disk, room)
    finally:
        print([path for kind in LITTER for path in disk.glob(kind)])
        orq.daemon.stop()
    orq.daemon.verify()


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(room) for room in sys.argv[2:]])
