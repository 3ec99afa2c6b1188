"""The canvas process, without a browser."""

import http.client
import json
import re
import signal
import socket
import sys
from contextlib import closing
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

import pytest
from browsing import serve
from harness import until

from canvas.command import libraries
from canvas.orders import interpreter, kinds
from canvas.server import speech
from canvas.server.app import PAGE
from canvas.server.remembered import Layout, load
from canvas.server.views.activities import Activities
from cli.errors import Failure
from events import kinds as k
from events.values import Guard, QuestionKind, Status
from projections.wire.api import State

OTHER_ORIGINS = ("http://other.test", "http://127.0.0.1:1", "null")
SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "b3JxIHRlc3QgY2FudmFzIQ==",
}


def fetch(url, target, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", target, body, headers)
        response = connection.getresponse()
        response.body = b"" if response.status == 101 else response.read()
        return response


def test_without_the_secret_or_from_another_origin_or_host_everything_is_refused(orq, model):
    model.on("", "Hi.")
    sent = orq.send("hello", "Ana")
    before = orq.events(sent)
    _, url = serve(orq)
    address, secret = urlsplit(url), url.rpartition("=")[2]
    assert address.hostname == "127.0.0.1"
    sockets = Path("/proc/net/tcp").read_text()
    listening = re.findall(rf"(\w+):{address.port:04X} 0+:0000 0A", sockets)
    assert listening == ["0100007F"]
    doors = [
        ("/?token={}", None, {}, 200),
        ("/files/{}/main.js", None, {}, 200),
        ("/files/{}/xterm/trame-xterm.umd.js", None, {}, 200),
        ("/live?token={}", None, SOCKET, 101),
        ("/shell?agent=Ana&token={}", None, SOCKET, 101),
        ("/api/send?token={}", json.dumps({"agent": "Ana", "text": "go"}), {}, 200),
    ]
    strangers = [
        *((wrong, {}, 401) for wrong in ("", secret[:-1], "%C3%B1")),
        *((secret, {"Origin": origin}, 403) for origin in OTHER_ORIGINS),
        *((secret, {"Host": host}, 403) for host in ("other.test", f"other.test:{address.port}")),
    ]
    for target, body, headers, _ in doors:
        for token, more, status in strangers:
            response = fetch(url, target.format(token), body, **headers, **more)
            assert response.status == status, (target, token, more)
            assert secret.encode() not in response.body
    assert orq.events(sent) == before
    for target, body, headers, status in doors:
        response = fetch(url, target.format(secret), body, **headers)
        assert response.status == status, target
        assert not {"Access-Control-Allow-Origin", "Set-Cookie"} & set(response.headers)
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_bad_input_gets_a_clear_error_and_ctrl_c_ends_it_quietly(orq):
    process, url = serve(orq, env={"ORQ_LINES_BALANCE": "6"})
    for action, body, cause in [
        ("send", "{", "truncated"),
        ("send", '{"text": 1}', "$.text"),
        ("answer", '{"id": "x"}', "yes, no or always"),
        ("dismiss", '{"agents": ["Nobody"]}', "Nobody"),
        ("set", '{"key": "yes", "value": true}', "does not set yes"),
        ("set", '{"key": "lines.balance", "value": 3}', "lines.balance"),
        ("set", '{"key": "lines.balance", "value": 2}', "ORQ_LINES_BALANCE"),
    ]:
        response = fetch(url, f"/api/{action}?{urlsplit(url).query}", body)
        assert response.status == 400 and cause in json.loads(response.body)["error"]
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("", "") and process.returncode == 0


def test_the_browser_is_given_an_address_that_works_once(orq):
    opener = orq.write("opener", f'#!/bin/sh\necho "$1" > {orq.project}/opened\n')
    opener.chmod(0o700)
    url = orq.spawn("canvas", env={"BROWSER": str(opener)}).stdout.readline().strip()
    opened = until(lambda: (orq.project / "opened").exists() and orq.read("opened").strip())
    assert url.rpartition("=")[2] not in opened
    target = f"/?{urlsplit(opened).query}"
    assert fetch(url, target).headers["Location"] == url
    assert fetch(url, target).status == 401


def test_a_taken_port_and_a_missing_extra_are_named(orq, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in orq.run("canvas", "--no-open", "--port", port, status=1).stderr
    monkeypatch.setitem(sys.modules, "trame_xterm", None)
    with pytest.raises(Failure, match="`canvas` extra"):
        libraries()


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"view": {"zoom": 0}}', b"[]"])
def test_a_damaged_layout_gives_the_default_one(tmp_path, content):
    (tmp_path / "layout.json").write_bytes(content)
    assert load(tmp_path / "layout.json", Layout) == Layout()


def test_only_a_later_requests_subagent_takes_the_place_of_a_finished_panel():
    activities = Activities()
    activities.switch(True)
    activities.feed("s", k.RequestStarted(1, agent="Ana", seq=1))
    assert [activities.open("s", f"Ana#{n}", "Ana") for n in range(4)] == [True] * 3 + [False]
    activities.feed("s", k.ResultReturned(2, "done", "found", agent="Ana#1"))
    assert not activities.open("s", "Ana#4", "Ana")
    activities.feed("t", k.RequestStarted(1, agent="Luis", seq=9))
    assert [activities.open("t", f"Luis#{n}", "Luis") for n in range(2)] == [True, False]
    assert list(activities.panels) == ["s/Ana#0", "s/Ana#2", "t/Luis#0"]
    activities.feed("s", k.AgentDismissed(agent="Ana"))
    assert list(activities.panels) == ["t/Luis#0"]


def test_everything_that_the_page_says_has_words_in_both_languages():
    text = r'\s*"(.+?)",?\s*'
    entry = rf'"?([\w.]+)"?: \[{text},{text},?\s*\]'
    entries = re.findall(entry, (PAGE / "base/words.js").read_text())
    for key, english, spanish in entries:
        assert sorted(re.findall(r"\{\d}", english)) == sorted(re.findall(r"\{\d}", spanish)), key
    code = "".join(file.read_text() for file in PAGE.rglob("*.js"))
    needed = set(re.findall(r'\bt\("([\w.]+)"', code))
    groups = [("unclear", interpreter.Reason), ("speech", speech.Reason), ("act", kinds.Verb)]
    groups += [("effect", kinds.Verb), ("ask", QuestionKind)]
    for group, keys in *groups, ("state", State), ("state", Status), ("guard", Guard):
        needed |= {f"{group}.{key}" for key in get_args(keys) if key}
    assert needed <= {key for key, _, _ in entries}
    assert not re.search("innerHTML|insertAdjacentHTML", code)
