"""Diff and undo, through a real daemon."""

import os
import pty
from contextlib import closing

import pytest
from folders import files, sh
from harness import ApiError, call, held, needs

from events.blobs import blob_id
from events.log.reader import Reader
from events.values import Change
from orchestrator.history import undo as undoing
from orchestrator.history.past import Past
from orchestrator.history.scope import scope_of
from projections.views.changes import Entry, net
from projections.wire.history import Undo
from tools.files import atomic
from tools.history.keeper.objects import secret_ids
from tools.history.store import Store


def edit(path, old, new):
    return [call("leer", ruta=path), call("editar", ruta=path, viejo=old, nuevo=new)]


def write(path, text):
    return call("escribir", ruta=path, contenido=text)


def undo(orq, agent="Ana", **fields):
    return orq.post("/agents/undo", agent=agent, **fields)


def test_diff_shows_the_request_and_its_colleagues_but_not_the_users_changes(orq, model):
    orq.write("a.txt", "".join(f"{n}\r\n" for n in range(20)))
    orq.write("mine.txt", "before")
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help"}])
    model.on("go", edit("a.txt", "0\n1\n2", "zero\n1\n2"), opens, "waiting", "done")
    model.on("help", write("b.txt", "\x1b[2J\n"), "helped")
    orq.send("go", "Ana", yes=True)
    sh(orq.project, "sed -i s/19/last/ a.txt; echo after > mine.txt")
    patch = orq.run("diff", "Ana").stdout
    assert "+zero" in patch and "+++ b/b.txt" in patch
    assert not any(text in patch for text in ("mine", "last", "\x1b"))
    assert [f["path"] for f in orq.post("/agents/diff", agent="Bruno")["files"]] == ["b.txt"]
    with pytest.raises(ApiError, match=r"no request 2\. Its requests are: 1"):
        orq.post("/agents/diff", agent="Ana", request=2)


def test_undo_keeps_later_edits_tells_the_agent_and_can_be_undone(orq, model):
    sh(orq.project, "seq 9 > f")
    model.on("go", edit("f", "1", "one"), write("new/g", "g"), "done")
    model.on("next", "ok")
    orq.send("go", "Ana", yes=True)
    sh(orq.project, "sed -i s/9/nine/ f")
    done = files(orq.project)
    assert "deleted new/g" in orq.run("undo", "Ana").stdout
    assert orq.read("f").split() == [*"12345678", "nine"] and not (orq.project / "new").exists()
    assert undo(orq)["redone"] and files(orq.project) == done
    orq.send("next", "Ana")
    assert "The user undid the changes" in str(model.asked("next")[0].json)
    assert undo(orq)["files"] == []
    assert len(undo(orq, request=1)["files"]) == 2


def test_undo_refuses_a_conflict_by_name_and_a_busy_agent(orq, model):
    model.on("go", [write("a", "1\n"), write("b", "1\n")], last := held("done"))
    sent = orq.submit("go", "Ana", yes=True)
    last.reached()
    with pytest.raises(ApiError, match="Ana is busy"):
        undo(orq)
    last.release()
    orq.wait(sent)
    orq.write("b", "mine\n")
    with pytest.raises(ApiError, match=r"conflict in: b\. Nothing was changed"):
        undo(orq)
    assert orq.read("a") == "1\n" and not orq.events(sent, "files_changed")


def test_a_commands_changes_are_undone_byte_for_byte_only_once_confirmed(orq, model):
    needs("bwrap")
    sh(orq.project, r"printf 'a\r\n\0' > bin; chmod 600 bin; echo x > run; ln -s run link")
    start = files(orq.project)
    command = "rm bin; chmod +x run; ln -sf bin link; echo 2 >> own; mkdir -p d/e; touch d/e/f"
    model.on("go", write("own", "1\n"), call("ejecutar", comando=command), "done")
    orq.send("go", "Ana", yes=True)
    end = files(orq.project)
    assert "deleted bin" in orq.run("undo", "Ana", status=2).stderr
    with pytest.raises(ApiError, match="may be someone else's: d/e/f, link, own, run"):
        undo(orq, confirmed=["bin"])
    assert files(orq.project) == end != start
    keyboard, terminal = pty.openpty()
    asking = orq.spawn("undo", "Ana", stdin=terminal, stderr=terminal)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(keyboard, 4096)
    os.write(keyboard, b"y\n")
    assert asking.wait() == 0 and files(orq.project) == start
    os.close(keyboard), os.close(terminal)


def test_a_commands_changes_in_a_worktree_are_observed_once_it_is_shared(orq, model):
    needs("bwrap")
    touches = call("ejecutar", comando="mktemp -p .")
    model.on("go", call("abrir", colegas=[{"nombre": "Bruno", "aislado": True}]), "done")
    model.on("alone", touches, "done")
    model.on("share", call("abrir", colegas=[{}]), touches, "done")
    orq.send("go", "Ana")
    orq.send("alone", "Bruno", yes=True)
    assert len(undo(orq, "Bruno")["files"]) == 1
    orq.send("share", "Bruno", yes=True)
    with pytest.raises(ApiError, match="may be someone else's"):
        undo(orq, "Bruno")


def test_a_command_whose_changes_were_not_recorded_is_named_before_an_undo(orq, model):
    needs("bwrap")
    broken = Store(orq.home.folder).about(orq.project, "scan")
    broken.parent.mkdir(parents=True)
    broken.touch()
    model.on("go", [write("a", "1"), call("ejecutar", comando="touch b")], "done")
    orq.send("go", "Ana", yes=True)
    assert "1 command were not recorded" in orq.run("undo", "Ana", status=2).stderr
    assert sorted(files(orq.project)) == ["a", "b"]
    broken.unlink()  # the state folder is shared


def test_isolated_work_is_shown_apart_and_its_integration_can_be_undone(orq, model):
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help", "aislado": True}])
    model.on("go", opens, "waiting", "done")
    model.on("help", write("b", "1\n"), "helped")
    orq.send("go", "Ana", yes=True)
    found = orq.post("/agents/diff", agent="Ana")
    assert found["files"][0]["worktree"] == "Bruno" and found["headings"] == {"0": "Bruno"}
    assert found["patch"].startswith("# In the worktree of Bruno, not integrated\ndiff --git ")
    assert undo(orq)["files"] == []
    orq.act("integrate", "Bruno")
    assert orq.post("/agents/diff", agent="Ana")["patch"].count("+++ b/b") == 1
    undo(orq)
    assert files(orq.project) == {}


def test_a_version_that_holds_a_secret_is_undone_but_never_logged_or_shown(orq, model):
    orq.write("cfg", f"key={model.key}\nport=1\n")
    model.on("go", edit("cfg", "port=1", "port=2"), "done")
    orq.send("go", "Ana", yes=True)
    patch = orq.post("/agents/diff", agent="Ana")["patch"]
    assert "+port=2" in patch and model.key not in patch
    undo(orq)
    assert orq.read("cfg") == f"key={model.key}\nport=1\n"
    logged = b"".join(path.read_bytes() for path in orq.home.folder.glob("events.db*"))
    assert model.key.encode() not in logged


def test_an_edit_of_a_secret_file_is_undone_and_kept_apart(orq, model):
    orq.write(".env", "B=1\n")
    model.on("go", edit(".env", "B=1", "B=2"), write("a", "1"), "done")
    sent = orq.submit("go", "Ana", yes=True)
    while orq.wait(sent)["status"] != "done":
        orq.answer("yes")
    assert "B=" not in orq.run("diff", "Ana").stdout
    orq.run("undo", "Ana", "--yes")
    assert list(files(orq.project)) == [".env"] and orq.read(".env") == "B=1\n"
    assert secret_ids(Store(orq.home.folder).path) >= {blob_id(b"B=1\n"), blob_id(b"B=2\n")}


@pytest.mark.parametrize("landed", [1, 2])
def test_an_undo_that_died_before_its_event_is_finished_whole(orq, model, monkeypatch, landed):
    model.on("go", [write("a", "1"), write("b", "2")], "done")
    sent = orq.send("go", "Ana", yes=True)
    done, remove = files(orq.project), atomic.remove

    def remove_and_die(place, expected):
        remove(place, expected)
        if len(files(place.folder)) == len(done) - landed:
            raise SystemExit
        return True

    monkeypatch.setattr(atomic, "remove", remove_and_die)
    with closing(Reader(orq.home.log)) as reader, pytest.raises(SystemExit):
        past = Past(reader, str(orq.home.folder), sent["session"])
        order = Undo(agent="Ana", folder=str(orq.project), env={})
        undoing.undo(scope_of(past, "Ana", order), order)
    assert len(undo(orq)["files"]) == 2 and files(orq.project) == {}
    assert undo(orq)["redone"] and files(orq.project) == done


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("ab 1 2, bc 3 4", "ac"),
        ("ab 1 2, ba 3 4", ""),
        ("ab 1 2, xy 3 4", "ab xy"),  # someone else edited it in between
        ("ab 2 3, bc 4 5, ac 1 6", "ac"),  # a long command saw both edits
        ("ab 2 3, ad 1 4", "ad"),
        ("bc 2 3, ac 1 4", "ac"),
        ("bc 1 3, ab 2 4", "ac"),  # logged in the other order
    ],
)
def test_an_edit_that_several_calls_saw_counts_once(logged, expected):
    calls = (part.split() for part in logged.split(", "))
    entries = [Entry(Change("f", *pair), "Ana", None, int(a), int(b), 0) for pair, a, b in calls]
    assert [change.before + change.after for change in net(entries)] == expected.split()
