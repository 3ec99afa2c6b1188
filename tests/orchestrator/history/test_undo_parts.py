"""Diff and undo of some files, of a whole conversation, and around a file that cannot go back."""

import os
import pty
from contextlib import closing

import pytest
from folders import files
from harness import ApiError, call

from events.log.reader import Reader
from orchestrator.history import undo as undoing
from orchestrator.history.past import Past
from orchestrator.history.scope import scope_of
from projections.wire.history import Undo
from tools.files import atomic


def writes(orq, model, task, **texts):
    reads = [call("leer", ruta=path) for path in texts if (orq.project / path).exists()]
    calls = [call("escribir", ruta=path, contenido=text) for path, text in texts.items()]
    model.on(task, *filter(None, (reads, calls)), "done")
    return orq.send(task, "Ana", yes=True)


def undo(orq, **fields):
    return orq.post("/agents/undo", agent="Ana", **fields)


def texts(orq):
    return {path: orq.read(path) for path in sorted(files(orq.project))}


def on_terminal(orq, *words, answer):
    keyboard, terminal = pty.openpty()
    asking = orq.spawn(*words, stdin=terminal, stderr=terminal)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(keyboard, 4096)
    os.write(keyboard, answer)
    status = asking.wait()
    os.close(keyboard), os.close(terminal)
    return status, shown.decode()


def test_paths_are_taken_from_the_current_folder_and_go_back_and_forth_alone(orq, model):
    writes(orq, model, "go", **{"src/a": "1\n2\n", "src/ab": "3\n", "top": "4\n"})
    everything = texts(orq)
    counts = orq.run("diff", "Ana", ".", "--stat", cwd=orq.project / "src").stdout
    assert counts == "created  +2  -0  src/a\ncreated  +1  -0  src/ab\n2 files, +3 -0\n"
    assert "deleted src/a\n" in orq.run("undo", "Ana", "a", cwd=orq.project / "src").stdout
    assert list(texts(orq)) == ["src/ab", "top"]
    shown = orq.post("/agents/diff", agent="Ana")
    assert [file["undone"] for file in shown["files"]] == [True, False, False]
    assert not undo(orq)["redone"] and texts(orq) == {}
    assert undo(orq, paths=["top"])["redone"] and list(texts(orq)) == ["top"]
    assert undo(orq, redo=True)["redone"] and texts(orq) == everything
    for path, problem in (("nope", "did not change nope"), ("../x", "is outside")):
        with pytest.raises(ApiError, match=problem):
            undo(orq, paths=["top", path])
    assert texts(orq) == everything


def test_an_earlier_request_is_shown_freely_but_undone_only_on_purpose(orq, model):
    writes(orq, model, "first", a="1\n", b="2\n")
    writes(orq, model, "nothing")
    shown = orq.run("diff", "Ana")
    assert "+++ b/a" in shown.stdout and "this is request 1" in shown.stderr
    assert "--request 1" in orq.run("undo", "Ana", "--yes").stdout and len(texts(orq)) == 2
    undo(orq, paths=["a"])
    assert list(texts(orq)) == ["b"]
    status, asked = on_terminal(orq, "undo", "Ana", answer=b"y\n")
    assert status == 0 and "deleted b" in asked and texts(orq) == {}


def test_all_takes_the_whole_conversation_but_for_what_was_undone_already(orq, model):
    orq.write("a", "mine\n")
    writes(orq, model, "first", a="1\n", b="1\n")
    writes(orq, model, "second", a="2\n")
    writes(orq, model, "third", c="3\n")
    patch = orq.post("/agents/diff", agent="Ana", all=True)["patch"]
    assert "-mine\n+2\n" in patch and patch.count("+++ ") == 3
    everything = texts(orq)
    undo(orq)
    assert len(undo(orq, all=True)["files"]) == 2 and texts(orq) == {"a": "mine\n"}
    with pytest.raises(ApiError, match="--all --redo"):
        undo(orq, request=2)
    assert undo(orq, all=True)["redone"] and texts(orq) == everything


def test_a_file_that_cannot_go_back_blocks_no_other_once_the_user_agrees(orq, model):
    writes(orq, model, "go", a="1\n", b="1\n")
    orq.write("b", "mine\n")
    assert "conflict in:\n  b" in orq.run("undo", "Ana", status=1).stderr and "a" in texts(orq)
    done = orq.run("undo", "Ana", "--yes", status=1)
    assert "Undid part of request 1" in done.stdout and "conflict in:\n  b" in done.stderr
    assert "a" not in texts(orq) and orq.read("b") == "mine\n"
    assert undo(orq, yes=True)["files"] == [] and "a" not in texts(orq)
    orq.write("b", "1\n")
    assert undo(orq)["left"] == [] and texts(orq) == {}


def test_a_switch_of_branches_is_undone_whole_or_not_at_all(orq, model):
    orq.write("a", "main\n")
    orq.commit()
    orq.git("switch", "-qc", "other")
    orq.write("a", "other\n")
    orq.commit()
    model.on("go", call("ejecutar", comando="git switch main"), "done")
    orq.send("go", "Ana", yes=True)
    with pytest.raises(ApiError, match="switched branches"):
        undo(orq, paths=["a"], yes=True)
    undo(orq, yes=True)
    assert (orq.read("a"), orq.git("branch", "--show-current")) == ("other\n", "other\n")


def test_no_switch_is_undone_under_commits_that_were_made_since(orq, model):
    orq.commit()
    model.on("branch", call("ejecutar", comando="git switch -c new; touch a"), "done")
    model.on("back", call("ejecutar", comando="git switch main"), "done")
    orq.send("branch", "Ana", yes=True)
    orq.write("mine", "1")
    orq.commit()
    undo(orq, yes=True)
    assert orq.git("status", "-sb") == "## new\n D a\n"
    orq.send("back", "Ana", yes=True)
    orq.write("later", "1")
    orq.commit()
    with pytest.raises(ApiError, match="would mix the two"):
        undo(orq, yes=True)


def test_the_next_daemon_finishes_and_logs_an_undo_that_was_cut_short(mortal, model, monkeypatch):
    orq, remove = mortal, atomic.remove
    sent = writes(orq, model, "go", a="1", b="2")
    orq.daemon.stop()

    def remove_and_die(place, expected):
        remove(place, expected)
        raise SystemExit

    order = Undo(agent="Ana", folder=str(orq.project), env={})
    with monkeypatch.context() as patched, closing(Reader(orq.home.log)) as reader:
        patched.setattr(atomic, "remove", remove_and_die)
        past = Past(reader, str(orq.home.folder), sent["session"])
        with pytest.raises(SystemExit):
            undoing.undo(scope_of(past, "Ana", order), order)
    orq.start()
    assert texts(orq) == {} and len(orq.events(sent, "files_changed")[0]["changes"]) == 2
    assert not undoing.intents(orq.home.folder)


def test_a_deletion_is_called_one_diff_needs_no_name_and_a_dry_run_changes_nothing(orq, model):
    orq.write("old", "1\n")
    model.on("go", call("ejecutar", comando="rm old; echo 2 > new"), "done")
    progress = orq.run("send", "Ana", "go", "--yes").stderr
    assert "changed new\n" in progress and "deleted old\n" in progress
    assert "2 files, +1 -1" in orq.run("diff", "--stat").stdout
    assert orq.run("wait").stdout == "done\n"
    assert "created old" in orq.run("undo", "Ana", "--dry-run").stdout
    assert list(texts(orq)) == ["new"]


def test_empty_folders_that_a_check_made_need_no_consent_and_one_in_use_stays(orq, model):
    model.on("go", call("escribir", ruta="new", contenido="1\n"), "done")
    orq.send("go", "Ana", yes=True, check="mkdir -p unused used")
    orq.write("used/mine", "2\n")
    assert not any(file["observed"] for file in orq.post("/agents/diff", agent="Ana")["files"])
    undo(orq)
    assert texts(orq) == {"used/mine": "2\n"} and not (orq.project / "unused").exists()
