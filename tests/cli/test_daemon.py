"""Starting, stopping and outliving the daemon."""

import configparser
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from harness import call, held, until

from cli.client import api as client
from cli.client import process, transport
from cli.errors import Failure
from events.version import build


def test_many_clients_at_once_start_one_daemon_that_holds_none_of_their_keys(own_orq, model):
    model.on("", lambda request: f"did {request.text.splitlines()[-1]}")
    clients = [
        own_orq.spawn("send", "--new", f"s{n}", f"task {n}", "--no-stdin") for n in range(16)
    ]
    assert [(c.communicate()[0], c.returncode) for c in clients] == [
        (f"did task {n}\n", 0) for n in range(16)
    ]
    pid = own_orq.json("daemon", "status")["pid"]
    if sys.platform == "linux":
        assert model.key.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
    assert str(pid) in own_orq.run("daemon", "--foreground", status=3).stderr


def test_a_follower_restarts_a_crashed_daemon_waits_for_a_stopped_one_and_misses_nothing(
    own_orq, model
):
    first, second = held(call("leer", ruta=".")), held("finished")
    model.on("go", first, second)
    sending = own_orq.spawn("send", "Ana", "go", "--verbose", "--no-stdin")
    first.reached()
    own_orq.kill()
    first.release()
    second.reached()
    own_orq.run("daemon", "stop")
    heard = []
    until(lambda: heard.append(sending.stderr.readline()) or "was stopped" in heard[-1])
    assert own_orq.daemon.gone()
    second.release()
    own_orq.run("daemon")
    assert (sending.stdout.read(), sending.wait()) == ("finished\n", 0)
    trace = [line for line in heard + sending.stderr.readlines() if "was stopped" not in line]
    assert "".join(trace[1:]) == own_orq.run("replay").stdout


def test_a_client_of_a_newer_build_replaces_the_daemon_and_its_request_goes_on(
    own_orq, model, monkeypatch
):
    model.on("go", slow := held("finished"))
    sent, old = own_orq.submit("go"), own_orq.daemon.pid
    for module in (client, process):
        monkeypatch.setattr(
            module, "build", lambda: "99.0" if own_orq.daemon.pid == old else build()
        )
    assert len(client.Client(own_orq.project, own_orq.home, own_orq.env).agents()) == 1
    assert own_orq.daemon.pid not in (old, None)
    slow.release()
    assert own_orq.wait(sent)["text"] == "finished"


def test_a_frozen_daemon_is_reported_and_a_slow_answer_is_waited_for(orq, model, monkeypatch):
    model.on("go", slow := held("late"))
    sent, pid = orq.submit("go"), orq.daemon.pid
    user = client.Client(orq.project, orq.home, orq.env)
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.02)
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(Failure, match=f"does not answer. `kill -KILL {pid}`"):
            user.agents()
    finally:
        os.kill(pid, signal.SIGCONT)
    monkeypatch.setattr(transport, "call", lambda *_: slow.release())  # the question "alive?"
    assert user.request(sent["session"], sent["request"], wait=True).text == "late"


def test_a_send_that_gave_up_on_a_frozen_daemon_does_not_run_later(orq, model, monkeypatch):
    model.on("next", "done")
    orq.start()
    pid, user = orq.daemon.pid, client.Client(orq.project, orq.home, orq.env)
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.02)
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(Failure, match="dropped unless it had begun"):
            user.send("too late", "Ana")
    finally:
        os.kill(pid, signal.SIGCONT)
    orq.send("next", "Zoe")
    assert list(orq.agents()) == ["Zoe"]


def test_a_deleted_socket_and_a_repository_of_dotfiles_stop_nothing(own_orq, model):
    plain = Path(own_orq.env["HOME"], "notes")
    plain.mkdir()
    own_orq.git("init", "-q", plain.parent)
    model.on("go", "done")
    own_orq.run("send", "go", cwd=plain)
    pid = own_orq.daemon.pid
    own_orq.home.socket.unlink()
    assert own_orq.json("daemon", "status")["pid"] == pid
    own_orq.home.socket.unlink()
    assert [agent["path"] for agent in own_orq.json("agents", cwd=plain)] == [str(plain)]
    own_orq.home.socket.unlink()
    assert "stopped" in own_orq.run("daemon", "stop").stdout


def test_status_and_stop_never_start_a_daemon(own_orq):
    for action in ("stop", "status"):
        status = own_orq.json("daemon", action)
        assert (status["running"], status["pid"]) == (False, None)
    assert not own_orq.home.folder.exists()


def test_a_log_that_cannot_be_opened_gives_one_line_and_is_left_alone(own_orq):
    own_orq.verifies = False
    own_orq.home.create()
    own_orq.home.log.write_bytes(junk := b"not a database" * 100)
    for command in ("agents", "replay"):
        [line] = own_orq.run(command, status=1).stderr.splitlines()
        assert line.startswith("orq: ") and "untouched" in line
    assert own_orq.home.log.read_bytes() == junk


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_the_service_holds_no_key_and_lets_commands_outlive_the_daemon(own_orq, model):
    text = Path(own_orq.json("daemon", "install")["path"]).read_text()
    unit = configparser.ConfigParser()
    unit.read_string(text)
    assert f"ORQ_HOME={own_orq.home.folder}" in shlex.split(unit["Service"]["Environment"])
    assert unit["Service"]["KillMode"] == "process"
    assert model.key not in text
