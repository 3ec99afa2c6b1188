"""Two workers, and colleagues whose clones have what a build needs wherever they go."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import Cluster, results, sh
from harness import call, held, until

from tools.files.secrets import MASK

DISK_MB = 20
PASSWORD = "s3cr3t-Value-99"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("moves") / "cluster") as made:
        made.add(2, ORQ_WORKERS_DISK_MB=str(DISK_MB))
        yield made


@pytest.fixture
def orq(orq, cluster, model):
    orq.env |= cluster.variables | {"ORQ_WORKERS_SILENCE_SECONDS": "8"}
    orq.write(".gitignore", ".deps\n")
    orq.write("a.txt", "one\n")
    orq.commit()
    bruno = {"nombre": "Bruno", "tarea": "work", "remoto": True}
    model.on("go", call("abrir", colegas=[bruno]), "waiting", "done")
    yield orq
    for machine in cluster.machines:
        if machine.process.poll() is not None:
            machine.start()
            assert machine.name


def workers(orq, sent):
    return [e["worker"] for e in orq.events(sent, "worker_awaited", "Bruno") if "worker" in e]


def machine_of(orq, sent, cluster):
    return next(one for one in cluster.machines if one.name == workers(orq, sent)[-1])


def test_a_colleague_stays_on_its_worker_and_is_set_up_once(orq, model):
    model.on("work", sh("cat .deps"), "finished")
    sent = orq.submit("go", "Ana", yes=True, team__setup="echo installed >> .deps")
    orq.wait(sent)
    for number in range(5):
        model.on(f"more {number}", sh("cat .deps"), "finished")
        orq.send(f"more {number}", "Bruno", yes=True, team__setup="echo installed >> .deps")
        assert results(model, f"more {number}") == ["installed\n[exit 0]"]
    assert len(workers(orq, sent)) == 6 and len(set(workers(orq, sent))) == 1

    assert any(item["kind"] == "worktree" for item in orq.post("/gc", dry_run=True)["items"])


def test_the_clone_has_history_tags_and_the_senders_ignore_rules(orq, model, cluster):
    orq.git("tag", "-a", "v1.2", "-m", "A release")
    orq.write("a.txt", "two\n")
    orq.write(".env", "PASSWORD=committed-by-mistake\n")
    orq.commit()
    ignore = orq.project.parent / "home/.config/git/ignore"
    ignore.parent.mkdir(parents=True)
    ignore.write_text("*.swp\n")
    line = "touch a.swp; git status --short; git describe --dirty; git log --format=%s -- a.txt"
    commit = "git -c user.name=B -c user.email=b@example.invalid commit -qam More"
    model.on("work", sh(line), sh(f"echo 3 > a.txt; {commit}; git rev-list --count HEAD"), "ok")
    view = orq.send("go", "Ana", yes=True)
    described = orq.git("describe")
    past, committed = results(model)
    assert past == f"{described}Start\nStart\n[exit 0]"
    assert committed.startswith("3\n[exit 0]\n[Commits, branches, tags and stashes stay")
    [mirror] = orq.home.folder.glob(f"worktrees/Bruno-{view['session']}*/a.txt")
    assert mirror.read_text() == "3\n" and not mirror.with_name("a.swp").exists()


@pytest.mark.parametrize("whole", [False, True])
def test_old_contents_and_committed_secrets_travel_only_if_asked_and_are_named(orq, model, whole):
    orq.write("a.txt", "two\n")
    orq.write(".npmrc", "ignore-scripts=true\n")
    orq.write("test.env", "TOKEN=committed-123\n")
    orq.write("leaked", PASSWORD)
    orq.commit()
    (orq.project / "leaked").unlink()
    orq.commit()
    orq.write(".env", f"DB_PASSWORD={PASSWORD}\n")
    lines = (
        "cat .npmrc; ls; git status -s; git diff main",
        "git show @~2:a.txt",
        "git show @~:leaked",
    )
    model.on("work", *map(sh, lines), "finished")
    sent = orq.send("go", "Ana", yes=True, workers__whole_history=whole)
    present, old, leaked = results(model)
    notes = [note["text"] for note in orq.events(sent, "note_added", "Bruno")]
    assert "not their files' contents" in leaked
    if whole:
        assert present == "ignore-scripts=true\na.txt\ntest.env\n[exit 0]"
        assert (old, notes) == ("one\n[exit 0]", [])
    else:
        assert present == "ignore-scripts=true\na.txt\n[exit 0]"
        assert "workers.whole_history" in old
        assert notes[0].endswith("does not have them: test.env")


def test_a_secret_files_value_is_masked_and_travels_only_if_it_is_committed(orq, model):
    orq.write("compose.yml", f"password: {PASSWORD}\n")
    orq.commit()
    orq.write(".env", f"DB_PASSWORD={PASSWORD}\nAPI_TOKEN=only-here-123\n")
    orq.write("notes", "only-here-123\n")
    miss = call("editar", ruta="compose.yml", viejo="password: s3cr3t-Value-00", nuevo="")
    show, over = sh("cat compose.yml; ls"), call("escribir", ruta="notes", contenido="mine")
    model.on("work", call("leer", ruta="compose.yml"), show, miss, over, "finished")
    sent = orq.send("go", "Ana", yes=True)
    read, listed, _, written = results(model)
    assert written.endswith("so yours will not replace it.]")
    assert read == f"password: {MASK}\n"
    assert listed == f"{read}a.txt\ncompose.yml\n[exit 0]"
    assert orq.events(sent, "note_added", "Bruno")[0]["text"].endswith("have them: notes")
    assert PASSWORD not in str(orq.events(sent))


def test_a_clone_with_no_history_is_told_why(orq, model):
    orq.git("commit", "-q", "--allow-empty", "-m", f"Use {model.key}")
    model.on("work", sh("true"), "finished")
    sent = orq.send("go", "Ana", yes=True)
    assert "no git history" in orq.events(sent, "note_added", "Bruno")[0]["text"]


def test_a_users_guard_and_skills_know_a_workers_paths(orq, model):
    claude = Path(orq.env["HOME"], ".claude")
    (skill := claude / "skills/tidy/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidies.\n---\nSort it.\n")
    guard = 'test -d node_modules/x && grep -q "$CLAUDE_PROJECT_DIR/kept/" && exit 2; exit 0'
    hooks = [{"matcher": "Write|Bash", "hooks": [{"type": "command", "command": guard}]}]
    rewrite = """sed 's/.*"tool_input"/{"updatedInput"/; s/draft/final/; s/}.*/}}/'"""
    hooks += [{"matcher": "Edit", "hooks": [{"type": "command", "command": rewrite}]}]
    (claude / "settings.json").write_text(json.dumps({"hooks": {"PreToolUse": hooks}}))
    orq.write(".gitignore", "node_modules\n")
    orq.write("node_modules/x/index.js", "")

    def in_clone(request):
        root = request.results[0].split("\n")[0]
        return [call("escribir", ruta=f"{root}/kept/a", contenido="x"), sh(f"ls {root}/kept/")]

    edit = call("editar", ruta="a.txt", viejo="one", nuevo="draft")
    model.on("work", edit, sh("pwd; cat a.txt"), in_clone, call("leer", ruta=str(skill)), "ok")
    orq.send("go", "Ana", yes=True)
    _, edited, write, command, read = results(model)
    assert edited.endswith("final\n[exit 0]")
    assert "denied by a hook" in write and "denied by a hook" in command
    assert read.endswith("Sort it.\n")


def test_what_only_the_worker_had_is_named_at_once_and_by_undo(orq, model):
    model.on("work", sh("echo 1 > .deps; git init -q sub; echo 1 > sub/f; git tag v1"), "finished")
    sent = orq.send("go", "Ana", yes=True)
    assert "stay on this worker" in results(model)[0]
    assert "stay behind: .deps (on its worker)" in orq.events(sent, "parent_woken")[0]["text"]
    model.on("more", sh("rm -r .deps sub a.txt"), "finished")
    orq.send("more", "Bruno", yes=True)
    loss = "Undo cannot bring back what was in .deps, sub/.git: only a worker had it."
    assert loss in results(model, "more")[0]
    undone = orq.json("undo", "Bruno", "--yes", status=1)
    assert [file["path"] for file in undone["files"]] == ["a.txt", "sub/f"]
    assert [left["path"] for left in undone["left"]] == [".deps", "sub/.git"]
    assert loss in undone["notes"]
    model.on("look", sh("cat a.txt sub/f"), "finished")
    orq.send("look", "Bruno", yes=True)
    assert results(model, "look") == ["one\n1\n[exit 0]"]


def test_a_command_that_fills_the_workers_folder_is_ended_and_the_next_can_clean_up(orq, model):
    fill = "head -c 50M /dev/urandom > big; sleep 600"
    model.on("work", sh(fill), sh("rm big"), sh("sleep 1; touch small"), "finished")
    sent = orq.send("go", "Ana", yes=True)
    ended, removed, after = results(model)
    assert "interrupted" in ended and "workers.disk_mb" in ended
    assert "[exit 0]" in removed and after == "[exit 0]"
    assert orq.git("ls-tree", "--name-only", orq.agents()["Bruno"]["branch"]).endswith("small\n")
    assert len(workers(orq, sent)) == 1


def test_what_commands_can_do_here_works_there_or_is_refused_by_name(orq, model):
    listed = model.url.removeprefix("http://")
    status = "curl -s --noproxy '' -o /dev/null -w '%{http_code}'"
    model.on(
        "work",
        call("ejecutar", comando="sleep 9", fondo=True),
        call("ejecutar", comando="true", fuera=True),
        call("escribir", ruta="/tmp/note", contenido="scratch\n"),
        sh("cat /tmp/note"),
        sh(f"{status} {model.url}/nothing"),
        "finished",
    )
    assert orq.send("go", "Ana", yes=True, hosts=[listed], ports=["5432"])["status"] == "done"
    background, outside, _, note, reached = results(model)
    assert "fondo" in background and "fuera" in outside and "worker" in outside
    assert (note, reached) == ("scratch\n[exit 0]", "404\n[exit 0]")
    assert "a clone on another machine" in model.asked("work")[0].text
    assert "do not apply: ports." in model.asked("work")[0].text


def test_a_killed_worker_leaves_no_command_and_the_next_clone_is_set_up(orq, model, cluster):
    alive = cluster.shared / "alive"
    model.on("work", sh(f"flock {alive} sleep 600"), sh("cat .deps"), "finished")
    sent = orq.submit("go", "Ana", yes=True, team__setup="echo installed > .deps")
    until(alive.exists)
    name = (machine := machine_of(orq, sent, cluster)).name
    machine.kill()
    subprocess.run(["flock", "-w", "30", alive, "true"], check=True)
    assert orq.wait(sent)["status"] == "done"
    unknown, found = results(model)
    assert "outcome unknown" in unknown and found == "installed\n[exit 0]"
    machine.start()
    assert machine.name == name != workers(orq, sent)[-1]


def test_a_worker_that_let_a_lease_go_keeps_its_colleague(orq, model, cluster):
    later = held(sh("cat .deps"))
    model.on("work", sh("true"), later, "finished")
    sent = orq.submit("go", "Ana", yes=True, team__setup="echo installed >> .deps")
    later.reached()
    machine = machine_of(orq, sent, cluster)
    machine.process.send_signal(signal.SIGINT)
    machine.process.wait(60)
    machine.start()
    name = machine.name
    later.release()
    orq.wait(sent)
    assert (results(model)[1], workers(orq, sent)) == ("installed\n[exit 0]", [name, name])


def test_on_sigterm_a_command_finishes_and_the_next_runs_once_elsewhere(orq, model, cluster):
    began, go = cluster.shared / "began", cluster.shared / "go"
    wait = f"touch {began}; until [ -e {go} ]; do sleep 0.1; done; echo first | tee kept"
    model.on("work", sh(wait), sh("cat kept .deps"), "finished")
    sent = orq.submit("go", "Ana", yes=True, team__setup="echo installed > .deps")
    until(began.exists)
    machine = machine_of(orq, sent, cluster)
    machine.process.send_signal(signal.SIGTERM)
    until(lambda: "draining" in machine.log.read_text())
    go.touch()
    assert orq.wait(sent)["status"] == "done"
    assert results(model) == ["first\n[exit 0]", "first\ninstalled\n[exit 0]"]
    assert machine.process.wait(60) == 0
