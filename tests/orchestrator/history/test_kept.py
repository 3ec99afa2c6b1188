"""What commands destroy, through a real daemon and sandbox: kept, or named."""

import os
import signal
import sys
from pathlib import Path

import pytest
from folders import files, repository, sh
from harness import call, held, needs, until

from tools.history.keeper import journal
from tools.history.keeper.files import MAX_FILE_BYTES
from tools.history.store import Store
from tools.jobs.launcher import children

HUGE = MAX_FILE_BYTES + 1
UNRULY = Path(__file__).parents[2] / "support/unruly_server.py"


@pytest.fixture(autouse=True)
def sandbox():
    needs("bwrap")


def run(orq, model, *commands, task="go"):
    model.on(task, *(call("ejecutar", comando=command) for command in commands), "done")
    sent = orq.send(task, "Ana", yes=True)
    assert sent["status"] == "done"
    return sent


def told(orq, sent):
    return "\n".join(event["text"] for event in orq.events(sent, "tool_returned"))


def test_ignored_files_are_listed_and_come_back(orq, model):
    sh(
        orq.project,
        "printf 'data/\\n*.db' > .gitignore; mkdir data; seq 3 | tee data/a data/b dev.db",
    )
    start = files(orq.project)
    run(orq, model, "mv data/a .", "rm -rf data; echo > dev.db")
    listed = [file["path"] for file in orq.post("/agents/diff", agent="Ana")["files"]]
    assert listed == ["a", "data/a", "data/b", "dev.db"]
    orq.run("undo", "Ana", "--yes")
    assert files(orq.project) == start


def test_a_repository_that_a_script_removes_comes_back(orq, model):
    orq.write("clean.sh", "rm -rf .git vendor")
    orq.commit()
    sh(orq.project, "git init -q vendor; cd vendor; touch f; git add f; git commit -qm unpushed")
    before = orq.git("log"), orq.git("status", "--short")
    run(orq, model, "sh clean.sh")
    assert "The repository vendor/.git was removed" in orq.run("diff", "Ana").stdout
    orq.run("undo", "Ana", "--yes")
    assert (orq.git("log"), orq.git("status", "--short")) == before
    assert "unpushed" in sh(orq.project, "git -C vendor log")


def test_undo_goes_back_to_the_branch_and_says_that_commits_stay(orq, model):
    orq.write("a", "1")
    orq.commit()
    start = orq.git("status", "--short", "--branch")
    run(
        orq,
        model,
        "git checkout -qb new; echo 2 > a; git -c user.name=a -c user.email=a commit -qam 2",
    )
    sh(orq.project, "git checkout -qb mine")
    assert "now mine is checked out" in orq.run("undo", "Ana", "--yes", status=1).stderr
    sh(orq.project, "git checkout -q new")
    said = orq.run("undo", "Ana", "--yes")
    assert "The new branch new stays" in said.stdout + said.stderr
    assert orq.git("status", "--short", "--branch") == start and orq.git("show", "new:a") == "2\n"
    orq.run("undo", "Ana", "--yes")
    assert orq.git("status", "--short", "--branch") == "## new\n"


def advance(orq, branch):
    """As another checkout or a fetch does: the branch gets a commit while it is not checked out."""
    other = orq.project.with_name(f"{orq.name}-other")
    sh(orq.project, f"git worktree add -q {other} {branch}")
    sh(other, "echo theirs > theirs; git add theirs; git commit -qm theirs")
    sh(orq.project, f"git worktree remove {other}")


@pytest.mark.parametrize("meanwhile", ["moved", "deleted"])
def test_undo_does_not_go_back_to_a_branch_that_has_changed_since(orq, model, meanwhile):
    orq.write("a", "1")
    orq.commit()
    sh(orq.project, "git checkout -qb side; echo 2 > a; git commit -qam 2; git checkout -q -")
    run(orq, model, "git switch -q side")
    if meanwhile == "moved":
        advance(orq, "main")
    else:
        orq.git("branch", "-qD", "main")
    assert "main has changed since" in orq.run("undo", "Ana", "--yes", status=1).stderr
    assert orq.git("status", "--short", "--branch") == "## side\n"


def test_a_new_branch_stays_checked_out_if_the_old_one_has_moved(orq, model):
    orq.write("a", "1")
    orq.commit()
    run(orq, model, "git switch -qc new", "echo 2 > a")
    advance(orq, "main")
    said = orq.run("undo", "Ana", "--yes")
    assert "main has changed since, so new stays checked out" in said.stdout + said.stderr
    assert orq.git("status", "--short", "--branch") == "## new\n"


def test_redo_does_not_go_to_a_branch_that_has_changed_since(orq, model):
    orq.write("a", "1")
    orq.commit()
    run(orq, model, "git switch -qc new", "echo 2 > a")
    orq.run("undo", "Ana", "--yes")
    advance(orq, "new")
    assert "new has changed since" in orq.run("undo", "Ana", "--redo", "--yes", status=1).stderr
    assert orq.git("status", "--short", "--branch") == "## main\n"


def test_a_project_that_is_a_linked_worktree_goes_back_to_its_branch(orq, model):
    orq.write("a", "1")
    orq.commit()
    linked = orq.other("linked")
    sh(orq.project, "git checkout -qb side; echo 2 > a; git commit -qam 2; git checkout -q -")
    sh(orq.project, f"rm -r {linked.project}; git worktree add -q -b work {linked.project}")
    model.on("go", call("ejecutar", comando="git switch -q side"), "done")
    linked.send("go", "Ana", yes=True, sandbox="off")
    linked.run("undo", "Ana", "--yes")
    assert linked.git("status", "--short", "--branch") == "## work\n" and linked.read("a") == "1"


def test_what_was_only_staged_in_a_linked_worktree_comes_back(orq, model):
    orq.write("a", "1\n")
    orq.commit()
    linked = orq.other("linked")
    sh(orq.project, f"rm -r {linked.project}; git worktree add -q -b work {linked.project}")
    linked.write("clean.sh", "git reset -q --hard; git gc -q --prune=now")
    model.on("begin", call("ejecutar", comando="touch b"), "done")
    linked.send("begin", "Ana", yes=True, sandbox="off")
    sh(linked.project, "echo staged > a; git add a; echo later > a")
    model.on("go", call("ejecutar", comando="sh clean.sh"), "done")
    linked.send("go", "Ana", yes=True, sandbox="off")
    linked.run("undo", "Ana", "--yes")
    assert (linked.git("show", ":a"), linked.read("a")) == ("staged\n", "later\n")


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf sub",
        "git submodule deinit -qf sub; git remote remove origin",
        "git worktree remove --force inner",
        "rm -rf .git/hooks .git/info .git/index .git/objects/??",
    ],
)
def test_gits_own_files_come_back(orq, model, command):
    def state():
        looks = "git status --short; git remote -v; git worktree list; git submodule status"
        inside = "git -C inner status --short; git -C sub log; cat .git/config .git/hooks/mine"
        return sh(orq.project, f"set -e; git fsck --no-dangling; {looks}; {inside}")

    (source := orq.project.with_name("source")).mkdir()
    repository(source, "echo 1 > f")
    sh(orq.project, f"git -c protocol.file.allow=always submodule -q add {source} sub")
    orq.write("clean.sh", command)
    orq.commit()
    orq.write(".git/hooks/mine", "echo mine")
    orq.write(".git/info/exclude", "inner")
    sh(orq.project, "git remote add origin ../nowhere; git worktree add -q inner")
    sh(orq.project / "inner", "echo 1 > staged; git add staged; rm staged")
    before = state()
    model.on("go", call("ejecutar", comando="sh clean.sh"), "done")
    orq.send("go", "Ana", yes=True, sandbox="off")
    orq.run("diff", "Ana")
    assert orq.post("/agents/undo", agent="Ana", yes=True)["left"] == []
    assert state() == before


def test_what_an_mcp_server_destroys_comes_back(mortal, model):
    orq = mortal
    orq.write("calls", "mine\n")  # the server notes each call there
    server = f'command = "{sys.executable}"\nargs = ["-IS", "{UNRULY}"]'
    orq.home.settings.parent.mkdir(exist_ok=True)
    orq.home.settings.write_text(f"[mcp.servers.db]\n{server}")
    model.on("go", call("mcp__db__a_b"), "done")
    sent = orq.send("go", "Ana", allow=["mcp__db__*"])
    assert orq.read("calls") != "mine\n", told(orq, sent)
    orq.run("undo", "Ana", "--yes")
    assert orq.read("calls") == "mine\n"


def test_what_is_not_kept_is_named_at_once_and_by_undo_and_a_last_copy_stays(orq, model):
    sh(
        orq.project,
        f"echo build > .gitignore; mkdir build; touch build/r build/a.o; truncate -s {HUGE} big",
    )
    model.on(
        "go", call("ejecutar", comando="mv build/r .; rm -r build; echo > big; touch new"), "ok"
    )
    shown = orq.run("send", "Ana", "go", "--yes").stderr
    sent = orq.agents()["Ana"]
    said = orq.run("undo", "Ana", "--yes", status=None)
    for text in (
        told(orq, sent),
        shown,
        said.stdout + said.stderr,
        orq.run("replay", "Ana").stdout,
    ):
        assert "cannot bring back what was in build/" in text and "in big: it is too large" in text
    assert "only copy" in said.stdout + said.stderr
    assert sorted(files(orq.project)) == [".gitignore", "big", "r"]


def test_a_huge_file_that_is_moved_and_then_deleted_comes_back(orq, model):
    sh(orq.project, f"echo start > big; truncate -s {HUGE} big")
    start = files(orq.project)
    run(orq, model, "mv big other", "rm other")
    orq.run("undo", "Ana", "--yes")
    assert files(orq.project) == start


def test_a_secret_is_shown_nowhere_under_its_new_name(orq, model, tmp_path):
    orq.write("conf/.env", "TOKEN=sesame-0451-sesame\n")
    start = files(orq.project)
    model.on(
        "go",
        call("ejecutar", comando="sed s/T/t/ conf/.e* > b; mv conf/.e* plain; echo 1 >> plain"),
        "done",
    )
    orq.send("go", "Ana", yes=True, sandbox="off")
    orq.run("export", "Ana", str(tmp_path / "out.orq"))
    orq.run("replay", "Ana", "--html", str(tmp_path / "out.html"))
    shown = orq.run("diff", "Ana").stdout.encode()
    assert b"plain" in shown
    assert b"sesame" not in shown + b"".join(map(Path.read_bytes, tmp_path.glob("out.*")))
    orq.run("undo", "Ana", "--yes")
    assert files(orq.project) == start


def test_a_change_beside_a_background_command_is_undone_only_when_named(orq, model):
    last = held("done")
    model.on("go", call("ejecutar", comando="echo up; sleep 600", fondo=True), last)
    sent = orq.submit("go", "Ana", yes=True)
    last.reached()
    orq.write("whose", "?")
    last.release()
    orq.wait(sent)
    until(lambda: orq.events(sent, "files_changed"))
    said = orq.run("undo", "Ana", "--yes", status=None)
    assert "whose" in said.stdout + said.stderr and orq.read("whose") == "?"
    orq.run("undo", "Ana", "whose", "--yes")
    assert files(orq.project) == {}


def test_a_question_stores_nothing_and_an_unchanged_file_is_stored_once(mortal, model):
    orq, store = mortal, mortal.home.folder / "history"
    (orq.project / "photo").write_bytes(os.urandom(500_000))

    def stored():
        return sum(path.stat().st_size for path in store.glob("objects/*/*"))

    run(orq, model, "ls", task="ask")
    assert stored() == 0
    run(orq, model, "touch photo", "cp photo copy")
    orq.daemon.stop()
    orq.daemon.start()
    run(orq, model, "touch photo", task="again")
    assert 500_000 < stored() < 510_000


def test_changes_that_no_keeper_saw_end_are_not_undone_unasked(mortal, model):
    orq = mortal
    orq.write(".git/info/exclude", "node_modules")
    orq.write("node_modules/x/patched.js", "mine")
    line = "sleep .02; rm node_modules/x/*; touch a; until test -e b; do sleep .01; done"
    model.on("go", call("ejecutar", comando=line), "done")
    sent = orq.submit("go", "Ana", yes=True)
    until((orq.project / "a").exists)
    pids = children.descendants(orq.daemon.pid)
    [keeper] = [pid for pid in pids if b"history.keeper" in children._read(f"/proc/{pid}/cmdline")]
    os.kill(keeper, signal.SIGKILL)
    orq.write("b", "mine")
    orq.wait(sent)
    assert "cannot bring back what was in node_modules/" in told(orq, sent)
    orq.run("undo", "Ana", "--yes", status=None)
    assert sorted(files(orq.project)) == ["a", "b"]
    orq.run("undo", "Ana", "a", "--yes")
    assert sorted(files(orq.project)) == ["b"]


def test_a_fork_goes_by_event_numbers_and_names_a_file_that_was_not_kept(orq, model):
    sh(orq.project, f"truncate -s {HUGE} big; echo ignored | tee .gitignore ignored")
    sent = run(orq, model, "echo 1 > a", "echo 2 > a; touch big b")
    place = Store(orq.home.folder).about(orq.project, "scan")
    assert {mark.seq for mark in journal.read(place)} == {
        event["seq"] for event in orq.events(sent, "tool_called")
    }
    fork = orq.post("/forks", session="Ana", at=orq.events(sent, "tool_returned")[0]["seq"])
    then = files(fork["folder"])
    assert sorted(then) == [".gitignore", "a", "big"] and then["a"][1] == b"1\n"
    assert fork["inexact"] == ["big"]


@pytest.mark.parametrize(
    ("users", "command", "asks"),
    [
        ("true", "git stash; ls; git stash pop", False),
        ("touch mine", "git reset --hard", False),
        ("echo mine > b", "git checkout -- a", False),
        ("true", "git clean -fd", False),
        ("echo mine > b", "git stash; ls; git stash pop", True),
        ("echo mine > a", "git checkout a", True),
        ("touch mine", "git stash -u", True),
        ("true", "git clean -fdx", True),
        ("true", "git reset --hard HEAD~1", True),
        ("true", "git stash drop", True),
    ],
)
def test_git_discards_unasked_only_the_agents_own_changes(orq, model, users, command, asks):
    sh(orq.project, "echo 1 | tee a b")
    orq.commit()
    sh(orq.project, users)
    own = call("ejecutar", comando="echo 2 >> a; touch new")
    model.on("go", own, call("ejecutar", comando=command), "done")
    sent = orq.submit("go", "Ana", yes=True)
    assert (orq.wait(sent)["status"] != "done") == asks
    if asks:
        orq.answer("no")
        orq.wait(sent)
