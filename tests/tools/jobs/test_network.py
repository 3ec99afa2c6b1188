"""`hosts` and `ports`: a command reaches what the user listed, and nothing else."""

import json
import socket
import subprocess
import sys
import threading

import own_network
import pytest
import uvloop
from commands import Shop
from harness import needs, scrubbed
from own_network import PRIVATE, PUBLIC

from tools.jobs import launch

HOSTS = ["listed.test", "*.wild.test", "named.inside.test", "other-port.test:8443"]
NAMES = f"""127.0.0.1 localhost local.wild.test
{PUBLIC} listed.test unlisted.test a.wild.test wild.test notwild.test other-port.test
{PRIVATE} private.wild.test named.inside.test
"""
URLLIB = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
SERVED = {
    "curl -s http://listed.test/": "listed.test",
    "curl -s http://LISTED.test/": "LISTED.test",
    "curl -sp http://listed.test/": "listed.test",  # through a tunnel, as HTTPS goes
    "curl -s --cacert ca.crt https://listed.test/": "listed.test",
    f"SSL_CERT_FILE=ca.crt python3 -c '{URLLIB}' https://listed.test/": "listed.test",
    "curl -s http://a.wild.test/": "a.wild.test",
    "curl -s http://named.inside.test/": "named.inside.test",
}
REFUSED = {
    "curl -s http://unlisted.test/": "unlisted.test",
    "curl -sp http://unlisted.test/": "unlisted.test",
    "curl -sk https://unlisted.test/": "unlisted.test",
    "curl -s http://wild.test/": "wild.test",
    "curl -s http://notwild.test/": "notwild.test",
    "curl -s http://other-port.test/": "other-port.test",
    f"curl -s http://{PUBLIC}/": PUBLIC,
    "curl -s http://private.wild.test/": "private.wild.test",
    "curl -s http://local.wild.test/": "local.wild.test",
    "curl -sL http://listed.test/to/unlisted.test": "unlisted.test",
}
AROUND_THE_PROXY = f"curl -sS --noproxy '*' http://{PUBLIC}/"


def test_only_listed_hosts_are_reached(tmp_path):
    needs("bwrap", "curl", "openssl")
    (tmp_path / "hosts").write_text(NAMES)
    lines = [*SERVED, *REFUSED, AROUND_THE_PROXY]
    namespace = ["bwrap", "--unshare-user", "--unshare-net", "--uid", "0", "--cap-add", "ALL"]
    namespace += ["--dev-bind", "/", "/", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    given = json.dumps({"hosts": HOSTS, "lines": lines})
    program = [sys.executable, own_network.__file__, tmp_path, given]
    found = json.loads(subprocess.check_output(namespace + program, env=scrubbed(tmp_path / "h")))
    outcomes = dict(zip(lines, found["outcomes"], strict=True))
    for line in SERVED:
        assert outcomes[line] == ["served\n[exit 0]", []]
    for line, host in REFUSED.items():
        text, refused = outcomes[line]
        assert refused == [host] and f"[sandbox: refused {host} (" in text and "served" not in text
    assert outcomes[AROUND_THE_PROXY][0].endswith("[exit 7]")
    assert found["asked"] == [*SERVED.values(), "listed.test"]


@pytest.mark.parametrize("folder", [None, ".", "home"])
def test_a_listed_port_or_socket_is_open_for_as_long_as_it_is_listed(tmp_path, folder):
    needs("curl")
    shop, path = Shop(tmp_path, repository=False), f"{tmp_path}/{folder}/db"
    family = socket.AF_UNIX if folder else socket.AF_INET

    def answer(server):
        with server.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\nrows")

    address = path if family == socket.AF_UNIX else ("127.0.0.1", 0)
    with socket.create_server(address, family=family) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        if family == socket.AF_UNIX:
            listed, line = path, f"curl -s --unix-socket {path} http://localhost/"
        else:
            listed = str(server.getsockname()[1])
            line = f"curl -s http://localhost:{listed}/"
        assert shop.run(line, agent="s-Ana").exit == 7
        assert shop.run(line, agent="s-Ana", ports=(listed,), deny=("red",)).exit == 7
        assert shop.ok(line, agent="s-Ana", ports=(listed,)) == "rows"
        assert shop.run(line, agent="s-Ana").exit == 7


def test_where_no_network_can_be_held_each_command_has_its_own_and_is_told(tmp_path, monkeypatch):
    refusing = "import os; m.namespaces.new_network = lambda: os.close(-1); m.main()"
    monkeypatch.setattr(launch, "_START", launch._START.replace("m.main()", refusing))
    shop = Shop(tmp_path, repository=False)
    assert shop.ok("tail -n +3 /proc/net/dev | cut -d: -f1 | grep -x ' *lo'", agent="s-Ana") == "lo"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        said = shop.run(f": > /dev/tcp/127.0.0.1/{port}", agent="s-Ana", ports=(str(port),)).text
    assert "Connection refused" in said and "a network of its own" in said
    said = uvloop.run(shop.call("echo up", shop.context(agent="s-Ana"), fondo=True)).text
    assert said.startswith("up\n") and "a network of its own" in said
