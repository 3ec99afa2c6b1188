"""Remote colleagues as a user has them: a daemon, Temporal, a git server and one worker."""

import io
import os
import signal
import subprocess
import sys

import pytest
from cluster import Cluster, free_port, results, sh
from harness import BIN, call, held, needs, until
from PIL import Image

from orchestrator.errors import Refused
from orchestrator.settings.schema import WorkerSettings
from orchestrator.workers.dispatch.doctor import check
from orchestrator.workers.transport import MAX_INLINE_BYTES
from tools.files.secrets import MASK

WORKERS_OWN = "the-workers-own-token-123"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("workers") / "cluster") as made:
        made.url = made.serve_git()
        (state := made.folder / "home/state/orq").mkdir(parents=True)
        (state / "orq.toml").write_text("# the worker's own settings\n")
        made.add(WHERE="worker", OWN_TOKEN=WORKERS_OWN, XDG_STATE_HOME=str(state.parent))
        yield made


@pytest.fixture
def orq(orq, cluster):
    orq.env |= cluster.variables | {"ORQ_WORKERS_GIT_REMOTE": cluster.url, "WHERE": "laptop"}
    return orq


def opens(name="Bruno", task="work", **how):
    return call("abrir", colegas=[{"nombre": name, "tarea": task, **(how or {"remoto": True})}])


def detail(orq, name):
    return orq.agents().get(name, {}).get("detail", "")


def test_a_remote_colleague_starts_from_the_parents_files_and_its_work_is_integrated(
    orq, model, cluster
):
    orq.write(".gitignore", "*.log\n")
    orq.write("gone", "x")
    orq.write("a.txt", "committed\n")
    orq.commit()
    orq.write("a.txt", "not committed\n")
    orq.git("remote", "add", "origin", cluster.url)
    model.on("go", opens(), "waiting", call("integrar", agente="Bruno"), "done")
    model.on(
        "work",
        call("leer", ruta="a.txt"),
        call("editar", ruta="a.txt", viejo="not committed", nuevo="edited"),
        sh("echo $WHERE > run; chmod +x run; rm gone; echo built > b.log; git status --short"),
        call("delegar", encargo="look"),
        "finished",
    )
    model.on("look", call("leer", ruta="b.log"), "It is built.")
    sent = orq.submit("go", "Ana", yes=True, workers__git_remote="origin")
    assert orq.wait(sent)["status"] == "done"

    read, _, status, _ = results(model)
    assert (read, status) == ("not committed\n", " M a.txt\n D gone\n?? run\n[exit 0]")
    assert results(model, "look") == ["1\tbuilt\n"]
    assert (orq.read("a.txt"), orq.read("run")) == ("edited\n", "worker\n")
    assert os.access(orq.project / "run", os.X_OK)
    assert {path.name for path in orq.project.iterdir()} == {".git", ".gitignore", "a.txt", "run"}
    branch = orq.agents()["Bruno"]["branch"]
    assert orq.git("show", f"{branch}:run") == "worker\n"
    assert (
        "Files changed: a.txt (+1 -1), b.log, gone (+0 -1), run (+1 -0)"
        in orq.events(sent, "parent_woken")[0]["text"]
    )
    assert f"on worker {cluster.machines[0].name}" in orq.run("replay", sent["session"]).stdout
    until(
        lambda: len(cluster.git("for-each-ref", "refs/orq/" + orq.name + "-*/**").split("\n")) == 3
    )
    assert not cluster.git("for-each-ref", "refs/heads", "refs/tags")
    orq.run("undo", "Ana")
    assert orq.read("a.txt") == "not committed\n"


def test_no_secret_of_the_sender_leaves_its_machine(orq, model, cluster):
    secrets = [model.key, "only-in-dot-env", "only-in-history", "a-passed-token-456"]
    orq.write("old", secrets[2])
    orq.commit()
    (orq.project / "old").unlink()
    orq.write(".env", f"DB={secrets[1]}\n")
    orq.commit()
    orq.write("cfg", f"key={model.key}\n")
    orq.write("plain", "hello\n")
    orq.env["NPM_TOKEN"] = secrets[3]
    model.on("go", opens(), "waiting", call("integrar", agente="Bruno"), "done")
    model.on(
        "work",
        sh("ls -A; echo ${NPM_TOKEN-none} ${ANTHROPIC_API_KEY-none} ${OWN_TOKEN-none}; touch new"),
        sh(f"echo {model.key[:9]}''{model.key[9:]}"),
        sh(f"echo {secrets[3]}"),
        "finished",
    )
    sent = orq.submit("go", yes=True, pass_env=["NPM_TOKEN", "OWN_TOKEN"])
    assert orq.wait(sent)["status"] == "done"

    listed, joined, refused = results(model)
    assert listed == ".git\nplain\nnone none none\n[exit 0]"
    assert joined == f"{MASK}\n[exit 0]"
    assert "no worker may get" in refused
    assert orq.events(sent, "note_added", "Bruno")[0]["text"].endswith(
        "does not have them: .env, cfg"
    )
    assert (orq.read("cfg"), orq.read("new")) == (f"key={model.key}\n", "")
    pushed = cluster.git("cat-file", "--batch-all-objects", "--batch")
    assert "hello" in pushed
    assert not [secret for secret in secrets if secret in pushed]
    stored = b"".join(path.read_bytes() for path in cluster.folder.glob("temporal.db*"))
    assert b"touch new" in stored
    assert b"laptop" not in stored
    assert not [secret for secret in secrets[1:] if secret.encode() in stored]


def test_the_daemon_decides_and_the_workers_sandbox_holds(orq, model, cluster):
    outside = cluster.folder / "home/escaped"
    model.on("go", opens(), "waiting", "done")
    reaches = sh(f"touch {outside}; cat ~/state/orq/orq.toml")
    model.on("work", sh("touch no"), reaches, call("leer", ruta="../x"), "finished")
    sent = orq.submit("go", sandbox="off")
    orq.answer("no")
    until(lambda: len(results(model)) == 1)
    orq.answer("yes")
    until(lambda: orq.wait(sent)["status"] == "done")
    _, escape, above = results(model)
    assert "~ is private" in escape and "orq.toml: No such file" in escape
    assert above.startswith("Error (sandbox): ../x leads outside the project")
    assert not outside.exists()
    assert not list(cluster.folder.glob("worker-*/worktrees/*/no"))


def test_what_is_too_large_for_temporal_or_for_one_page_still_arrives(orq, model):
    text = os.urandom(MAX_INLINE_BYTES // 2 + 1).hex()
    orq.write("big", f"first\n{text}\n")
    Image.frombytes("RGB", (840, 840), os.urandom(2_116_800)).save(image := io.BytesIO(), "PNG")
    orq.write("paged", "1\n2\n")
    orq.write("noise.png", image.getvalue())
    model.on("go", opens(), "waiting", call("integrar", agente="Bruno"), "done")
    model.on(
        "work",
        [call("leer", ruta="big", lineas=1), call("leer", ruta="noise.png")],
        call("editar", ruta="big", viejo="first", nuevo=text[::-1]),
        *(call("leer", ruta="paged", desde=line, lineas=1) for line in (1, 2)),
        call("escribir", ruta="paged", contenido="read whole, so replaced"),
        "finished",
    )
    sent = orq.submit("go", yes=True)
    assert orq.wait(sent)["status"] == "done"
    assert orq.read("big") == f"{text[::-1]}\n{text}\n"
    assert orq.read("paged") == "read whole, so replaced"
    assert any("image" in event for event in orq.events(sent, "tool_returned", "Bruno"))


def test_a_remote_colleagues_own_team_works_with_one_slot(orq, model, cluster):
    team = [
        {"nombre": "Carla", "tarea": "share"},
        {"nombre": "Dario", "tarea": "apart", "tipo": "far"},
    ]
    (orq.home.folder / "agents").mkdir(exist_ok=True)
    kind = orq.home.folder / "agents/far.md"
    kind.write_text("---\nname: far\ndescription: Works elsewhere.\nremote: true\n---\nWork.\n")
    model.on("go", opens(), "waiting", "done")
    model.on(
        "work",
        sh("echo '*.log' > .gitignore; echo bruno | tee b /tmp/own; echo built | tee b.log a.pem"),
        call("abrir", colegas=team),
        "waiting",
        sh("cat c /tmp/own a.pem"),
        [call("integrar", agente="Dario"), sh("cat d b.log; echo more >> d")],
        "finished",
    )
    model.on("share", sh("cat b.log /tmp/own > c"), "shared")
    model.on("apart", sh("echo $WHERE | cat b - > d"), "did")
    try:
        assert orq.send("go", yes=True, pass_files=["a.pem"])["status"] == "done"
    finally:
        kind.unlink()
    shared, _, integrated = results(model)[-3:]
    assert shared == "built\nbruno\nbuilt\n[exit 0]"  # Carla has Bruno's files, but not his /tmp
    assert integrated == "bruno\nworker\nbuilt\n[exit 0]"
    assert orq.git("show", orq.agents()["Bruno"]["branch"] + ":d") == "bruno\nworker\nmore\n"


def test_load_and_waiting_are_visible_and_a_cancel_ends_both(orq, model, cluster):
    second = held(sh("touch never"))
    team = [{"nombre": n, "tarea": t, "remoto": True} for n, t in (("Bruno", "1"), ("Carla", "2"))]
    model.on("go", call("abrir", colegas=team), "waiting", "done")
    model.on("1", sh(f"echo begun; touch part {cluster.shared}/begun; sleep 600"))
    model.on("2", second)
    sent = orq.submit("go", "Ana", yes=True)
    until((cluster.shared / "begun").exists)
    second.release()
    until(lambda: detail(orq, "Carla") == "no worker is free")
    row = orq.run("workers").stdout.splitlines()[1].split()
    assert row[:4] == [cluster.machines[0].name, "ready", "1/1", "1"]
    assert row[5].startswith("Bruno-")

    orq.act("cancel", "Ana")
    assert orq.wait(sent)["status"] == "cancelled"
    (ended,) = orq.events(sent, "tool_returned", "Bruno")
    assert ended["text"].startswith("begun\n[interrupted")
    assert [change["path"] for change in ended["changes"]] == ["part"]
    assert "not run" in orq.events(sent, "tool_returned", "Carla")[0]["text"]
    until(lambda: orq.json("workers")[0]["colleagues"] == [])


def test_an_outage_or_a_wrong_setting_is_a_visible_wait_that_a_cancel_ends(orq, model):
    closed = f"127.0.0.1:{free_port()}"
    cases = {
        "cannot be reached": {"workers__address": closed},
        "lacks the namespace": {"workers__namespace": "other"},
        "the git remote http://127": {"workers__git_remote": f"http://me:hunter2-456@{closed}/r"},
    }
    model.on("go", opens(), "waiting")
    model.on("work", sh("true"))
    users = {says: orq.other() for says in cases}
    for user in users.values():
        user.env = orq.env
    sent = {says: users[says].submit("go", "Ana", yes=True, **cases[says]) for says in cases}
    for says, user in users.items():
        until(lambda: says in detail(user, "Bruno"))  # noqa: B023
        user.act("cancel", "Ana")
        assert user.wait(sent[says])["status"] == "cancelled"
        assert "hunter2" not in str(user.events(sent[says]))


def test_stopping_the_daemon_ends_a_remote_command_and_the_next_one_goes_on(
    own_orq, model, cluster
):
    alive = cluster.shared / "until-stopped"
    model.on("go", opens(), "waiting", "done")
    model.on("work", sh(f"flock {alive} sleep 600"), "finished")
    sent = own_orq.submit("go", yes=True, **cluster.settings)
    until(alive.exists)
    own_orq.run("daemon", "stop")
    until(lambda: subprocess.run(["flock", "-n", alive, "true"]).returncode == 0)
    own_orq.start()
    assert own_orq.wait(sent)["status"] == "done"
    assert "the daemon's stop ended it" in results(model)[0]


def test_the_doctor_checks_the_git_remote_temporal_and_the_workers(orq, cluster):
    git, workers = (one for one in orq.json("doctor", status=None) if one["check"] == "workers")
    assert git["state"] == workers["state"] == "ok"
    assert workers["text"].startswith("1 worker at")
    wrong = WorkerSettings(address=cluster.address, git_remote="nowhere", namespace="other")
    findings = check(wrong, str(orq.project), orq.env)
    state, text = next(findings)
    assert state == "error" and "workers.git_remote" in text
    with pytest.raises(Refused, match="lacks the namespace"):
        next(findings)


def test_tls_a_client_certificate_and_an_api_key_are_used(orq, cluster, tmp_path):
    needs("openssl")
    pem, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    words = [*make.split(), *names.split(), "-out", pem, "-keyout", key]
    subprocess.run(words, check=True, capture_output=True)
    env = {"ORQ_WORKERS_TLS_CA": str(pem), "ORQ_WORKERS_API_KEY": "a-temporal-key-789"}
    env |= {"ORQ_WORKERS_TLS_CERT": str(pem), "ORQ_WORKERS_TLS_KEY": str(key)}
    address = cluster.relay(pem, pem, key)
    assert orq.json("workers", "--address", address, env=env)[0]["state"] == "ready"
    in_the_clear = orq.run("workers", env={"ORQ_WORKERS_API_KEY": "a-temporal-key-789"}, status=1)
    assert "cannot be reached" in in_the_clear.stderr


def test_a_worker_that_cannot_start_says_why(orq, cluster, tmp_path):
    orq.write("mine", "")
    cases = {
        "Another worker uses": ("--dir", cluster.machines[0].folder),
        "holds other files": ("--dir", orq.project),
        "is a file": ("--dir", orq.project / "mine"),
        "cannot be reached": ("--dir", tmp_path / "w", "--address", f"127.0.0.1:{free_port()}"),
    }
    started = {says: orq.spawn("worker", *words) for says, words in cases.items()}
    for says, process in started.items():
        (line,) = process.communicate()[1].splitlines()
        assert says in line
        assert process.returncode in (1, 2)


def test_with_no_workers_set_up_nothing_is_offered_or_imported(orq, model):
    model.on("with", "done")
    model.on("without", opens(), "done")
    orq.send("with", "Ana")
    orq.send("without", "Eva", workers__address="")
    assert b"remoto" in model.asked("with")[0].data
    assert b"remoto" not in model.asked("without")[0].data
    assert "No workers are set up" in results(model, "without")[0]
    code = "import sys, orchestrator.daemon; print([m for m in sys.modules if 'workers' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=BIN, text=True) == "[]\n"


# Last: the worker that leaves stays listed, and each later list would wait for its answer.
def test_a_worker_that_is_interrupted_ends_its_command_and_the_colleague_moves(orq, model, cluster):
    (machine,), alive = cluster.machines, cluster.shared / "alive"
    model.on("go", opens(), "waiting", "done")
    model.on("work", sh(f"touch lost; flock {alive} sleep 600"), sh("ls; echo on"), "finished")
    sent = orq.submit("go", yes=True)
    until(alive.exists)
    machine.process.send_signal(signal.SIGINT)
    assert machine.process.wait(60) == 0
    subprocess.run(["flock", "-n", alive, "true"], check=True)
    machine.start()
    assert orq.wait(sent)["status"] == "done"
    unknown, listed = results(model)
    assert "outcome unknown" in unknown
    assert listed == "on\n[exit 0]"
