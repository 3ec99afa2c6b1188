"""Export, backup and forget."""

import shutil

from harness import call, held

from events.blobs import blob_id
from events.log.reader import Reader
from orchestrator.history.verify import verify
from tools.history.store import Store


def write(path, text):
    return call("escribir", ruta=path, contenido=text)


def test_an_export_holds_one_session_and_replays_on_another_machine(orq, model, tmp_path):
    model.on("go", write("a", "exported words"), "done")
    model.on("other", write("b", "private words"), "done")
    sent = orq.send("go", "Ana", yes=True)
    orq.send("other", "Zoe", yes=True)
    file = orq.json("export", "Ana")["file"]
    assert "already exists" in orq.run("export", "Zoe", file, status=1).stderr
    moved = shutil.move(file, tmp_path / "elsewhere.orq")
    elsewhere = {"ORQ_HOME": str(tmp_path / "empty")}
    assert "exported words" in orq.run("replay", str(moved), env=elsewhere).stdout
    assert b"private words" not in moved.read_bytes() and moved.stat().st_mode & 0o077 == 0
    reader = Reader(moved)
    assert verify(reader, sent["session"]) == ""
    assert reader.body(blob_id(b"exported words")) == b"exported words"


def test_forget_removes_one_session_everywhere_and_a_backup_brings_it_back(mortal, model):
    orq = mortal
    model.on("keep", write("a", "kept words"), last := held("done"))
    model.on("drop", write("b", "dropped words"), "done")
    model.on("more", "ok", forever=True)
    kept = orq.submit("keep", "Ana", yes=True)
    last.reached()
    dropped = orq.other().send("drop", "Zoe", yes=True)
    orq.post("/agents/diff", agent=f"Zoe@{orq.others[0].name}")
    store, version = Store(orq.home.folder), blob_id(b"dropped words")
    assert not store.missing([version])
    final = orq.events(dropped)[-1]["seq"]

    orq.run("backup", "copy.db")
    assert "Ana is busy" in orq.run("forget", "Ana", "--yes", status=1).stderr
    assert "pass --yes" in orq.run("forget", dropped["session"], status=2).stderr
    (scratch := orq.home.folder / "tmp" / f"{dropped['session']}-Zoe").mkdir(0o700, True, True)
    orq.run("forget", dropped["session"], "--yes")
    assert not scratch.exists()
    state = b"".join(p.read_bytes() for p in orq.home.folder.glob("events.db*"))
    assert b"dropped words" not in state and store.missing([version])
    last.release()
    assert orq.wait(kept)["status"] == "done"
    assert orq.events(kept, "result_returned")[0]["seq"] > final + 1
    assert [agent["name"] for agent in orq.daemon.api("GET", "/agents")] == ["Ana"]
    assert orq.post("/forks", session="Ana", at=kept["seq"])["agent"] == "Ana-2"

    orq.daemon.stop()
    for path in orq.home.folder.glob("events.db*"):
        path.unlink()
    shutil.move(orq.project / "copy.db", orq.home.log)
    orq.start()
    assert {agent["name"] for agent in orq.daemon.api("GET", "/agents")} == {"Ana", "Zoe"}
