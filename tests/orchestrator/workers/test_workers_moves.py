"""Two workers, and colleagues whose clones have what a build needs wherever they go."""

import signal
import subprocess

import pytest
from cluster import Cluster
from harness import call, until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("moves") / "cluster") as made:
        made.add(2)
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


def sh(line):
    return call("ejecutar", comando=line)


def results(model, task="work"):
    return [result for request in model.asked(task) for result in request.results]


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
    assert results(model) == [f"{described}Start\nStart\n[exit 0]", "3\n[exit 0]"]
    [mirror] = orq.home.folder.glob(f"worktrees/Bruno-{view['session']}*/a.txt")
    assert mirror.read_text() == "3\n" and not mirror.with_name("a.swp").exists()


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
    assert orq.send("go", "Ana", yes=True, hosts=[listed])["status"] == "done"
    background, outside, _, note, reached = results(model)
    assert "fondo" in background and "fuera" in outside and "worker" in outside
    assert (note, reached) == ("scratch\n[exit 0]", "404\n[exit 0]")
    assert "a clone on another machine" in model.asked("work")[0].text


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
