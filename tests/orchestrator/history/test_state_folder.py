"""Backup and restore, gc and the limit, forget, and a project that was moved."""

import base64
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from folders import files, repository, sh
from harness import ApiError, Daemon, call, needs, until

from events.blobs import blob_id
from events.log.reader import Reader
from tools.history import prune
from tools.history.store import Store
from tools.tool import ToolError
from tools.upkeep.forget import forget

FREELY = {"yes": True}
LARGE_BYTES = 1_200_000


def run(orq, model, line, agent="Ana"):
    model.on(line, call("ejecutar", comando=line), "done")
    done = orq.send(line, agent, new=True, **FREELY)
    assert done["status"] == "done", done
    return done


def isolate(orq, model, name, line, parent="Ana"):
    opens = call("abrir", colegas=[{"nombre": name, "tarea": f"work, {name}", "aislado": True}])
    model.on(f"open {name}", opens, "waiting", "done")
    model.on(f"work, {name}", call("ejecutar", comando=line), "worked")
    orq.send(f"open {name}", parent, new=True, **FREELY)
    return Path(orq.agents()[name]["folder"])


def every_byte(folder):
    """With what git has compressed."""
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    for head in folder.glob("**/objects/pack"):
        dump = ["git", "--git-dir", head.parents[1], "cat-file", "--batch-all-objects", "--batch"]
        found.append(subprocess.run(dump, capture_output=True).stdout)
    return b"".join(found) + os.fsencode(" ".join(map(str, folder.rglob("*"))))


@pytest.fixture
def elsewhere(mortal, tmp_path):
    """Makes the same user work with an empty state folder, once the old one is gone."""
    daemon = Daemon(tmp_path / "elsewhere")

    def move():
        mortal.daemon.stop()
        shutil.rmtree(mortal.home.folder)
        mortal.env["ORQ_HOME"] = str(daemon.home.folder)
        mortal.api, mortal.start, mortal.home = daemon.api, daemon.start, daemon.home

    yield move
    daemon.stop()
    daemon.verify()


def test_a_backup_restored_elsewhere_undoes_forks_and_integrates(mortal, model, elsewhere):
    orq = mortal
    orq.write("a", "mine\n")
    orq.commit()
    orq.write(".env", "TOKEN=hunter2-a8f3k2l9x7q1\n")
    orq.write("cfg", f"key={model.key}\n")
    orq.run("config", "workers.api_key", "temporal-9f8e7d6c5b4a3210")
    orq.run("config", "max_turns", "77")
    sent = run(orq, model, "echo changed > a; rm cfg")
    folder = isolate(orq, model, "Bruno", "echo 1 > first", parent="Zoe")
    orq.act("integrate", "Bruno")
    (orq.project / "first").unlink()
    (folder / "by-hand").write_text("2\n")
    assert "workers.api_key" in orq.run("backup", "../copy.db").stderr
    assert "sessions of its own" in orq.run("restore", "../copy.db", status=1).stderr

    elsewhere()
    whole = (orq.project.parent / "copy.db").read_bytes()
    for name, content in (("cut", whole[: len(whole) // 2]), ("text", b"hello\n"), ("empty", b"")):
        (orq.project.parent / name).write_bytes(content)
        assert "cannot be read" in orq.run("restore", f"../{name}", status=1).stderr
    assert "2 sessions and 1 worktree" in orq.run("restore", "../copy.db").stdout
    stored = every_byte(orq.home.folder)
    assert not any(key.encode() in stored for key in (model.key, "hunter2", "temporal-9f8e"))
    assert "max_turns = 77" in orq.home.settings.read_text()
    assert Path(orq.agents()["Bruno"]["folder"]).is_relative_to(orq.home.folder)
    fork = orq.post("/forks", session="Ana", at=sent["seq"] + 6)
    assert Path(fork["folder"], "a").exists()
    undone = orq.post("/agents/undo", agent="Ana", yes=True)
    assert orq.read("a") == "mine\n" and "cfg" in [file["path"] for file in undone["left"]]
    run(orq, model, "cat first by-hand > third", "Bruno")
    orq.act("integrate", "Bruno")
    assert sorted(files(orq.project)) == [".env", "a", "by-hand", "third"]
    assert orq.read("third") == "1\n2\n"


def test_a_backup_of_the_log_alone_is_restored_from_the_repository(mortal, model, elsewhere):
    orq = mortal
    orq.write("a", "mine\n")
    orq.commit()
    run(orq, model, "rm a")
    isolate(orq, model, "Bruno", "echo 1 > first", parent="Zoe")
    isolate(orq, model, "Carla", "echo 2 > second", parent="Zoe")
    with closing(sqlite3.connect(orq.home.log)) as log:  # as the first release did
        log.execute("VACUUM INTO ?", (str(orq.project.parent / "copy.db"),))
    elsewhere()
    orq.git("worktree", "prune")
    orq.git("branch", "-D", orq.git("branch", "--list", "orq/Carla*").strip())
    assert "worktree of Carla is lost" in orq.run("restore", "../copy.db").stderr
    orq.post("/agents/undo", agent="Ana", yes=True)
    run(orq, model, "cp a again", "Carla")
    orq.act("integrate", "Bruno"), orq.act("integrate", "Carla")
    assert {p: orq.read(p) for p in files(orq.project)} == {
        "a": "mine\n",
        "again": "mine\n",
        "first": "1\n",
    }


def test_gc_takes_old_versions_and_finished_worktrees_and_the_rest_only_with_a_yes(mortal, model):
    orq, store = mortal, Store(mortal.home.folder)
    orq.write("photo", photo := os.urandom(LARGE_BYTES))
    run(orq, model, "rm photo")
    finished = isolate(orq, model, "Bruno", "echo 1 > first", parent="Zoe")
    pending = isolate(orq, model, "Carla", "echo 2 > second", parent="Zoe")
    orq.act("integrate", "Bruno")
    made = []
    for number in range(3):
        run(orq, model, f"head -c {LARGE_BYTES} /dev/urandom > data # {number}")
        made.append(blob_id((orq.project / "data").read_bytes()))
    (litter := store.objects / "pack/tmp_pack_left").touch()
    os.utime(litter, (0, 0))
    plan = orq.run("gc", "--keep", "1", "--dry-run").stdout
    assert "1 version of photo: the last copy" in plan and finished.exists()
    assert "not integrated" in orq.run("gc", "--keep", "1", "--yes").stderr
    assert store.missing([*made, blob_id(photo)]) == {made[0]} and not litter.exists()
    assert pending.exists() and not finished.exists() and "Bruno" not in orq.git("branch")
    assert orq.post("/agents/undo", agent="Ana", yes=True)["left"] == []
    last = orq.events(orq.agents()["Zoe"])[-1]["seq"]
    orq.post("/forks", session="Zoe", at=last)
    assert Path(orq.agents()["Bruno-2"]["folder"], "first").read_text() == "1\n"
    run(orq, model, "cp first again", "Bruno")
    orq.act("integrate", "Bruno")
    assert orq.read("again") == "1\n"
    assert "lost for good" in orq.run("gc", "--keep", "1", "--all", status=2).stderr
    assert pending.exists() and not store.missing([blob_id(photo)])
    orq.run("gc", "--keep", "1", "--all", "--yes")
    assert not pending.exists() and store.missing([blob_id(photo)])


def test_gc_and_forget_work_beside_running_commands_which_can_still_be_undone(mortal, model):
    orq = mortal
    orq.write("a", "mine\n")
    orq.commit()
    orq.write("notes", "untracked\n")
    gone = run(orq, model, "mkdir ~/zebra-words; echo zebra-words | tee z ~/zebra-words/n", "Zoe")
    run(orq, model, "rm z", "Zoe")
    wait = "until test -e {}; do sleep 0.02; done"
    serve = call("ejecutar", comando=f"{wait.format('go2')}; echo 2 > served", fondo=True)
    model.on("serve", serve, "up")
    orq.send("serve", "Eva", **FREELY)
    line = f"echo 1 > notes; touch begun; {wait.format('go')}; rm -rf .git a; echo 2 > notes"
    orq.write("clean.sh", line)
    model.on("destroy", call("ejecutar", comando="sh clean.sh"), "done")
    sent = orq.submit("destroy", "Ana", sandbox="off", **FREELY)
    until((orq.project / "begun").exists)
    assert "private home folder" in orq.run("forget", "Zoe", "--yes").stdout
    stored = every_byte(orq.home.folder)
    assert b"zebra-words" not in stored and gone["session"].encode() not in stored
    orq.run("gc", "--keep", "0", "--all", "--yes")
    orq.write("go", "")
    assert orq.wait(sent)["status"] == "done"
    assert orq.post("/agents/undo", agent="Ana", yes=True)["left"] == []
    assert (orq.read("a"), orq.read("notes")) == ("mine\n", "untracked\n")
    orq.git("fsck")
    orq.run("gc")
    orq.write("go2", "")
    until((orq.project / "served").exists)
    model.on("look", call("ejecutar", comando="touch later"), "seen")
    orq.send("look", "Eva", **FREELY)
    assert "served" in orq.run("diff", "Eva", "--all").stdout


def test_undo_does_not_go_back_to_a_request_for_what_may_be_the_users_edit(orq, model):
    model.on("serve", call("ejecutar", comando="touch own; sleep 600", fondo=True), "up")
    model.on("write", call("escribir", ruta="mine", contenido="1"), "done")
    model.on("ask", "answer", forever=True)
    orq.send("serve", "Ana", **FREELY)
    orq.send("write", "Ana", **FREELY)
    orq.write("users", "2")
    orq.send("ask", "Ana", **FREELY)
    orq.send("ask", "Ana", **FREELY)
    assert orq.post("/agents/undo/plan", agent="Ana")["request"] == 2


def test_a_backup_holds_no_copy_of_a_secret_nor_a_deleted_history_with_one(mortal, model):
    orq = mortal
    orq.write(".env", "TOKEN=hunter2-a8f3k2l9x7q1\nDB_PASSWORD=postgres\n")
    orq.write("small", "T=hunter2-a8f3k2l9x7q1\n")
    orq.write("large", bytes(9 << 20) + b"hunter2-a8f3k2l9x7q1")
    orq.write("plain", "we use postgres\n")
    sh(orq.project, "tar czf packed .env; (seq 40; cat .env) | base64 > wrapped")
    for name, file in (("leaky", "server.key"), ("clean", "readme")):
        (orq.project / name).mkdir()
        repository(orq.project / name, f"echo sesame-{name} > {file}")
        sh(orq.project / name, f"git rm -q {file}; git commit -qm gone; git gc -q")
    sh(orq.project / "clean", "git remote add origin https://me:hunter2-b7c1d5@example.invalid/r")
    line = "rm -rf small large plain packed wrapped leaky clean"
    model.on("destroy", call("ejecutar", comando=line), "done")
    orq.send("destroy", "Ana", sandbox="off", **FREELY)
    said = orq.run("backup", "../copy.db").stderr
    assert "Versions of large, packed, small, wrapped" in said and "repository leaky/.git" in said
    orq.daemon.stop()
    shutil.rmtree(orq.home.folder)
    orq.run("restore", "../copy.db")
    assert b"hunter2" not in every_byte(orq.home.folder)
    left = orq.post("/agents/undo", agent="Ana", yes=True)["left"]
    assert [file["path"] for file in left] == ["large", "leaky/.git", "packed", "small", "wrapped"]
    assert sh(orq.project / "clean", "git show HEAD~:readme") == "sesame-clean\n"
    assert (
        sh(orq.project / "clean", "git remote get-url origin") == "https://me@example.invalid/r\n"
    )


def test_a_secret_that_a_model_was_allowed_to_read_is_in_no_backup_or_export(
    mortal, model, elsewhere
):
    orq, value = mortal, "hunter2-a8f3k2l9x7q1"
    orq.write(".env", f"TOKEN={value}\nPIN=sesame\n")
    encoded = base64.b64encode(f"me:{value}".encode()).decode()
    writes = call("escribir", ruta="client.py", contenido=f"TOKEN = '{value}'")
    model.on("look", call("leer", ruta=".env"), writes, f"It is {value}, or {encoded}.")
    model.on("go on", "fine")
    orq.send("look", "Ana", allow=["leer(.env)"], **FREELY)
    (orq.project / ".env").unlink()  # so only the log knows the value
    assert "Secrets are masked" in orq.run("backup", "../copy.db").stderr
    assert "Secrets are masked" in orq.run("export", "Ana", "../copy.orq").stderr
    orq.run("replay", "Ana", "--html", "../copy.html")
    for name in ("copy.db", "copy.orq", "copy.html"):
        data = (orq.project.parent / name).read_bytes()
        assert not any(text.encode() in data for text in (value, "sesame", encoded[4:-4]))
    assert "It is [secret hidden by orq]" in orq.run("replay", "../copy.orq").stdout
    orq.run("replay", "../copy.orq", "--verify")
    elsewhere()
    orq.run("restore", "../copy.db")
    model.strict = False  # the conversation's past has changed
    assert orq.send("go on", "Ana")["status"] == "done"
    orq.post("/agents/undo", agent="Ana", request=1, yes=True)


def test_what_was_only_staged_outlasts_a_forget_a_gc_and_a_restore(mortal, model, elsewhere):
    orq = mortal
    orq.write("clean.sh", "git reset -q --hard; git gc -q --prune=now")
    orq.commit()
    sh(orq.project, "echo precious > a; git add a; rm a")
    run(orq, model, "touch other", "Zoe")
    model.on("clean", call("ejecutar", comando="sh clean.sh"), "done")
    orq.send("clean", "Ana", sandbox="off", **FREELY)
    orq.run("forget", "Zoe", "--yes")
    orq.run("gc", "--keep", "0")
    orq.run("backup", "../copy.db")
    elsewhere()
    orq.run("restore", "../copy.db")
    orq.run("undo", "Ana", "--yes")
    assert orq.git("show", ":a") == "precious\n"


def test_what_a_forget_had_no_room_to_remove_goes_later(mortal, model, monkeypatch):
    orq = mortal
    kept = run(orq, model, "echo stays > kept", "Zoe")
    gone = run(orq, model, "echo zebra-words > a")
    run(orq, model, "rm a", "Eva")
    orq.run("gc")  # which puts both versions in one pack
    orq.daemon.stop()
    with monkeypatch.context() as patch, pytest.raises(ToolError, match="no room"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with closing(Reader(orq.home.log)) as reader:
            others = set(reader.sessions()) - {kept["session"]}
        forget(orq.home, sorted(others), {})
    assert gone["session"] in others and b"zebra-words" in every_byte(orq.home.folder)
    orq.start()
    orq.run("gc")
    assert b"zebra-words" not in every_byte(orq.home.folder)
    assert not Store(orq.home.folder).unswept.exists()


def test_many_versions_of_a_large_file_shrink_to_differences_unasked(mortal, model, monkeypatch):
    orq, store = mortal, Store(mortal.home.folder)
    orq.write("data", first := os.urandom(LARGE_BYTES))
    for number in range(3):
        run(orq, model, f"echo {number} >> data")
    before = store.size()
    monkeypatch.setattr(prune, "MAX_REPEATED_BYTES", LARGE_BYTES)
    prune.pack_repeats(store)
    assert store.size() < before - 2.5 * LARGE_BYTES
    orq.post("/agents/undo", agent="Ana", all=True, yes=True)
    assert (orq.project / "data").read_bytes() == first


def test_the_limit_drops_old_versions_and_never_a_last_copy(mortal, model):
    orq, store = mortal, Store(mortal.home.folder)
    orq.write("photo", photo := os.urandom(LARGE_BYTES))
    run(orq, model, "rm photo")
    for number in range(4):
        run(orq, model, f"head -c {LARGE_BYTES} /dev/urandom > data # {number}")
    orq.home.settings.write_text("history.limit_mb = 1\n")
    run(orq, model, "touch small")
    until(store.full.exists)
    assert store.size() < 3 * LARGE_BYTES and store.room() < LARGE_BYTES
    orq.post("/agents/undo", agent="Ana", request=1, yes=True)
    assert (orq.project / "photo").read_bytes() == photo


def test_forget_leaves_no_byte_but_for_work_in_a_worktree(mortal, model):
    orq = mortal
    shutil.rmtree(orq.project / ".git")  # so the branches are in the state folder too
    run(orq, model, "echo stays > kept", "Zoe")
    session = run(orq, model, "echo zebra-words | tee a /tmp/orq-test-$$; rm a /tmp/orq-test-$$")
    isolate(orq, model, "Bruno", "echo zebra-words >> b")
    orq.act("integrate", "Bruno")
    run(orq, model, "rm b")
    other = run(orq, model, "true", "Eva")
    pending = isolate(orq, model, "Carla", "echo 2 > second", parent="Eva")
    assert b"zebra-words" in every_byte(orq.home.folder)
    assert f"{pending} stays: it has work" in orq.run("forget", "Ana", "Eva", "--yes").stdout
    stored = every_byte(orq.home.folder)
    assert b"zebra-words" not in stored and session["session"].encode() not in stored
    assert (pending / "second").exists() and other["session"] in pending.name
    assert "No session" in orq.run("forget", "--older-than", "1h", "--yes").stdout
    orq.post("/agents/undo", agent="Zoe", yes=True)
    assert files(orq.project) == {}


def test_forget_keeps_a_worktree_whose_integration_was_undone(mortal, model):
    orq = mortal
    folder = isolate(orq, model, "Bruno", "echo 1 > first")
    orq.act("integrate", "Bruno")
    orq.post("/agents/undo", agent="Ana", yes=True)
    assert "an undo took back out" in orq.run("forget", "Ana", "--yes").stdout
    assert (folder / "first").exists()


def test_a_moved_project_is_named_and_found_again(mortal, model):
    orq = mortal
    orq.write("a", "mine\n")
    orq.commit()
    sent = run(orq, model, "echo changed > a")
    isolate(orq, model, "Bruno", "echo 1 > first", parent="Zoe")
    orq.act("integrate", "Bruno")
    old, orq.project = orq.project, orq.project.rename(orq.project.with_name("renamed"))
    assert f"orq relocate {old}" in orq.run("undo", "Ana", status=2).stderr
    assert f"orq relocate {old}" in orq.run("doctor", status=None).stdout
    with pytest.raises(ApiError, match="no longer exists"):
        orq.post("/agents/undo", agent=f"Ana@{old}")
    assert "Ana, Bruno, Zoe" in orq.run("relocate").stdout
    orq.daemon.stop()
    orq.start()
    assert [a["path"] for a in orq.api("GET", "/agents")] == [str(orq.project)] * 3
    fork = orq.post("/forks", session="Ana", at=sent["seq"] + 6)
    assert fork["agent"] in orq.agents()
    orq.post("/agents/undo", agent="Ana", yes=True)
    (orq.project / "first").unlink()
    run(orq, model, "git log --format=%s > second", "Bruno")
    orq.act("integrate", "Bruno")
    assert sorted(files(orq.project)) == ["a", "second"] and "Start" in orq.read("second")
    assert orq.read("a") == "mine\n"


def test_with_a_nearly_full_disk_no_step_wedges_or_leaves_litter(tmp_path):
    needs("bwrap")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(64 << 20), "--tmpfs", tmp_path]
    script = [sys.executable, Path(__file__).parents[2] / "support/nearly_full.py", tmp_path]
    done = subprocess.run([*small, *script, "500000"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
