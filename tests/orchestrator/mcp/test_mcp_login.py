"""OAuth from login to revocation. No token reaches the model, a command, the log or a backup."""

import json
import socket
from contextlib import closing
from urllib.request import urlopen

import pytest
from harness import call, needs
from mcp.shared.auth import OAuthClientInformationFull
from oauth_server import OAuthServer

SAID = "You hold [secret hidden by orq]"


@pytest.fixture
def vault():
    with closing(OAuthServer()) as server:
        yield server


def set_up(orq, **entry):
    orq.write(".mcp.json", json.dumps({"mcpServers": {"vault": entry}}))
    orq.run("trust", "--yes")


def log_in(orq):
    login = orq.spawn("login", "vault", "--no-open")
    assert "To log in" in (said := login.stderr.readline()), said
    urlopen(login.stderr.readline().strip()).close()
    assert "Logged in to vault" in login.communicate()[0]


def test_login_refresh_revocation_and_logout(mortal, model, vault, tmp_path):
    needs("bwrap")
    orq = mortal

    def who(task):
        model.on(task, call("mcp__vault__who"), "ok")
        orq.send(task, "Who", allow=["mcp__vault"], new=True)
        return model.asked(task)[-1].results[0]

    orq.start()
    set_up(orq, url=vault.url)
    model.on("before", "ok")
    assert orq.submit("before")["warnings"][0].endswith("orq login vault")
    log_in(orq)
    assert who("first") == SAID
    vault.access.clear()  # as when it expires
    assert (who("expired"), vault.refreshes) == (SAID, 1)
    orq.kill()
    assert who("restarted") == SAID

    model.on("look", call("ejecutar", comando=f"env; cat {orq.home.logins}/*"), "ok")
    orq.send("look", yes=True)
    assert "No such file" in model.asked("look")[1].results[0]
    orq.run("backup", backup := tmp_path / "backup")
    files = [backup, *(f for f in orq.home.folder.rglob("*") if f.is_file())]
    holders = {f.parent for f in files if any(t.encode() in f.read_bytes() for t in vault.issued)}
    assert holders == {orq.home.logins}
    assert not any(t.encode() in request.data for t in vault.issued for request in model.requests)

    vault.access.clear()
    vault.refresh.clear()
    assert "orq login vault" in who("revoked")
    log_in(orq)
    assert who("again") == SAID
    assert "and revoked" in orq.run("logout", "vault").stdout and not vault.access
    assert "orq login vault" in who("out")
    assert "not logged in" in orq.run("logout", "vault").stdout
    orq.run("daemon", "stop")
    assert orq.home.daemon_log.read_text().endswith("stopped\n")  # only then are commands ended


def test_a_server_that_registers_nobody_takes_the_users_own_client(orq, model):
    with closing(OAuthServer(registers=False)) as vault:
        set_up(orq, url=vault.url)
        assert "oauth.client_id" in orq.run("login", "vault", status=2).stderr
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        vault.clients["mine"] = OAuthClientInformationFull(
            client_id="mine",
            redirect_uris=[f"http://localhost:{port}/callback"],
            token_endpoint_auth_method="none",
        )
        set_up(orq, url=vault.url, oauth={"clientId": "mine", "callbackPort": port})
        log_in(orq)
        vault.access.clear()
        model.on("who", call("mcp__vault__who"), "ok")
        orq.send("who", allow=["mcp__vault"])
        assert model.asked("who")[1].results == [SAID]


def test_a_login_that_makes_no_sense_says_why(orq):
    set_up(orq, command="true")
    assert "is a local program" in orq.run("login", "vault", status=2).stderr
    assert "There are: vault" in orq.run("login", "other", status=2).stderr
