"""`orq demo` and `orq scripted`, through the installed command."""

import json
import os
import shutil
import signal
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
from harness import BIN, needs


@pytest.fixture
def temporary(own_orq, tmp_path):
    """Where the demo keeps its files. It must leave none, and use nothing of the user's."""
    (folder := tmp_path / "temporary").mkdir()
    own_orq.env |= {"TMPDIR": str(folder), "ORQ_MAX_TURNS": "1"}
    yield folder
    assert not list(folder.iterdir())
    assert not own_orq.model.requests
    assert not own_orq.home.folder.exists()


def test_the_demo_outlives_a_kill_explains_a_line_and_undoes_a_deletion(own_orq, temporary):
    done = own_orq.run("demo")
    assert "replies in this demo are scripted" in done.stderr
    assert "ANTHROPIC_API_KEY" in done.stderr
    after_the_kill = done.stderr.partition("$ kill -9")[2]
    assert "test_bill.py" in after_the_kill and "33.34" in done.stdout
    assert "Make bill.shares lose no cent." in done.stdout  # from `orq why`
    assert "Marta still owes" in done.stdout
    assert "Error" not in done.stdout + done.stderr


def test_the_demo_needs_no_sandbox(own_orq, temporary):
    needs("bwrap")  # to hide itself
    program = os.path.realpath(shutil.which("bwrap"))
    hidden = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", os.devnull, program]
    command = [*hidden, BIN / "orq", "demo", "--json"]
    done = subprocess.run(command, env=own_orq.env, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert result["status"] == "done"
    assert {command["exit"] for command in result["commands"]} == {0}
    assert "sandbox" in done.stderr


def test_the_canvas_demo_serves_a_page_and_cleans_up_when_interrupted(own_orq, temporary):
    demo = own_orq.spawn("demo", "--canvas", "--no-open")
    address = next(line for line in demo.stderr if line.startswith("http://127.0.0.1"))
    with build_opener(ProxyHandler({})).open(address.strip()) as page:
        assert b"<title>" in page.read()
    os.killpg(demo.pid, signal.SIGINT)
    assert "Traceback" not in demo.stderr.read()
    demo.wait()


def test_a_script_of_the_users_own_drives_a_request_with_no_key(orq):
    orq.write("a.txt", "hello")
    replies = '[{calls = [{leer = {ruta = "a.txt"}}]}, {text = "It greets."}]'
    orq.write("script.toml", f'[[task]]\ntext = "go"\nreply = {replies}')
    url = json.loads(orq.spawn("scripted", "script.toml", "--json").stdout.readline())["url"]
    orq.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": ""}
    result = orq.send("go")
    assert result["text"] == "It greets."
    assert [event["text"] for event in orq.events(result, "tool_returned")] == ["hello"]
