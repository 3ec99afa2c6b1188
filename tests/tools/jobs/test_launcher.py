"""The spare sandbox, the limit on commands at once, and the facts that a command leaves."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import uvloop
from commands import Shop
from harness import until

from tools.jobs import job as jobs
from tools.jobs.audience import Audience, audience
from tools.jobs.launcher import children

KEY = "FAKE-KEY-0123456789"
ANA = {"agent": "s-Ana"}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def wrapper_of(shop, job):
    return int((shop.state / "jobs" / job / "started").read_text())


def waiting_wrappers(shop):
    """Those of this state folder's launcher whose sandboxes are up."""
    named = os.fsencode(shop.state / "launcher")
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if named in children._read(f"/proc/{pid}/cmdline"):
            inside = children.descendants(int(pid))
            if list(map(children.name_of, inside))[:3] == ["bwrap", "bwrap", "bash"]:
                found.append(int(pid))
    return found


def test_the_next_command_gets_a_sandbox_that_was_already_up(shop):
    shop.ok("touch first", job="first", **ANA)
    shop.ok("touch second", job="second", **ANA)
    used = {wrapper_of(shop, "first"), wrapper_of(shop, "second")}
    spares = until(lambda: set(waiting_wrappers(shop)) - used)
    shop.ok("touch third", job="third", **ANA)
    assert wrapper_of(shop, "third") in spares


def test_a_spare_is_not_used_once_a_guarded_file_was_replaced(shop):
    (shop.project / "plant").write_text("echo planted >> a.txt")
    guarded = ANA | {"deny": ("editar(a.txt)",)}
    shop.run("sh plant", job="first", **guarded)
    shop.run("sh plant", job="second", **guarded)
    used = {wrapper_of(shop, "first"), wrapper_of(shop, "second")}
    until(lambda: set(waiting_wrappers(shop)) - used)
    shop.host("echo new > c && mv c a.txt")
    assert shop.run("sh plant", **guarded).error
    assert (shop.project / "a.txt").read_text() == "new\n"


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("sh -c 'exit 4' | tail -3", 4),
        ("sh -c 'exit 4' 2>&1 | cat | tail -3; echo done $?", 4),
        ("set -eu; false | true; echo a b | cat; echo x y; echo $_ $SHLVL $0 $#", 1),
        ('false | true; echo "${PIPESTATUS[@]}" $LINENO; printenv BASH_ENV', 1),
        ("yes | head -1", None),
        ("true | false", None),
        ("set -x; echo 'it'\\''s' | wc -c 2>&1 >/dev/null | :; set +x", None),
        ("echo a | cat\nif", None),
        ("trap '' TERM; kill 0; echo still", None),
    ],
)
def test_a_status_that_a_pipe_hides_is_a_fact_and_the_line_does_the_same(shop, line, hidden):
    outcome = shop.run(line)
    alone = subprocess.run(
        ["bash", "--norc", "-c", "--", line, "bash"],
        env=shop.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    lines = outcome.text.splitlines()[:-1]
    if hidden and not alone.returncode:
        assert lines.pop() == f"[a command before a pipe had exit status {hidden}]"
    assert sorted(lines) == sorted(alone.stdout.splitlines())
    assert (outcome.exit, outcome.facts.piped_exit) == (alone.returncode, hidden)


def test_output_that_was_cut_is_kept_whole_and_masked_where_the_agent_can_read_it(shop):
    text = shop.run(f"seq 100000; echo {KEY}; seq 100000", secrets=(KEY,), **ANA).text
    path = text.partition("[the whole output is in ")[2].partition("]")[0]
    assert "bytes cut" in text and len(text.encode()) <= 30_000
    assert shop.ok(f"wc -l < {path}", **ANA) == "200001"
    assert KEY not in Path(jobs.tmp_of(str(shop.state), "s-Ana"), Path(path).name).read_text()


def test_a_watcher_hears_the_last_lines_of_a_running_command_masked(shop):
    heard = []

    def hear(lines):
        heard.append(lines)
        if "last" in lines:
            (shop.project / "go").touch()

    async def watch():
        audience.set(Audience(print, lambda: True, hear))
        line = f"seq 20; echo {KEY} last; until [ -e go ]; do sleep 0.02; done"
        await shop.call(line, shop.context(secrets=(KEY,)), segundos=30)

    uvloop.run(watch())
    assert heard[-1].startswith("14\n15\n") and heard[-1].endswith(" last")
    assert KEY not in heard[-1]


def test_commands_past_the_limit_wait_in_the_open_and_off_their_own_clock(shop):
    waits = []

    async def crowd():
        audience.set(Audience(waits.append, lambda: False, print))
        stop, context = asyncio.Event(), lambda: shop.context(max_commands=1)
        line = "touch busy; until [ -e go ]; do sleep 0.02; done; rm busy"
        first = asyncio.create_task(shop.call(line, context()))
        await asyncio.to_thread(until, (shop.project / "busy").exists)
        second = asyncio.create_task(shop.call("test ! -e busy", context(), segundos=2))
        third = asyncio.create_task(shop.call("touch never", context(), stop))
        await asyncio.to_thread(until, lambda: len(waits) == 2)
        stop.set()
        await third
        await asyncio.sleep(2)  # all of the second's time, were its clock running
        (shop.project / "go").touch()
        return await asyncio.gather(first, second, third)

    first, second, third = uvloop.run(crowd())
    assert (first.exit, second.exit) == (0, 0) and third.text.startswith("not run")
    assert "max_commands" in waits[0] and waits[2:] == ["", ""]


def test_a_command_ends_where_the_event_loop_never_hears_of_it(shop, monkeypatch):
    """As on macOS, whose kqueue does not report a named pipe's end."""

    async def deaf():
        monkeypatch.setattr(asyncio.get_running_loop(), "add_reader", lambda *_: None)
        return await shop.call("sleep 0.1; echo over", shop.context(sandbox=False))

    assert asyncio.run(deaf()).text == "over\n[exit 0]"


def test_the_launcher_ends_with_its_daemon(shop):
    script = (
        "import asyncio, sys; from tools.ejecutar import *\n"
        "context = Context(*sys.argv[1:], agent='s-Ana')\n"
        "print(asyncio.run(run(Ejecutar(comando='true'), Plan(), context, asyncio.Event())).exit)"
    )
    words = [sys.executable, "-c", script, shop.project, shop.state, "j"]
    assert subprocess.check_output(words) == b"0\n"
    named = os.fsencode(shop.state / "launcher")
    until(
        lambda: not any(named in children._read(f"/proc/{p}/cmdline") for p in os.listdir("/proc"))
    )


def test_a_command_has_its_grace_where_no_process_can_be_listed(tmp_path):
    """As on macOS, which has no /proc."""
    script = (
        "import os, sys; from tools.jobs.launcher import children, shell\n"
        "children.descendants = lambda: []\n"
        "shell.GRACE_SECONDS = 60\n"
        "one = shell.Shell(['/bin/bash'], {}, [], sys.argv[1])\n"
        "while not one.ready: one.wait(1)\n"
        "one.run(sys.argv[2], watch_pipes=False)\n"
        "while b'up' not in one.wait(1)[0]: pass\n"
        "os.write(1, one.end())"
    )
    line = "trap 'sleep 0.05; echo tidied; exit' TERM; echo up; while :; do :; done"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path, line]) == b"tidied\n"


def test_a_spare_is_not_used_once_a_listed_socket_was_made_anew(shop, tmp_path):
    path = tmp_path / "db.sock"
    line, listed = f"stat -c %i {path}", ANA | {"ports": (str(path),)}
    with socket.create_server(str(path), family=socket.AF_UNIX):
        shop.ok(line, job="first", **listed)
        until(lambda: set(waiting_wrappers(shop)) - {wrapper_of(shop, "first")})
        path.unlink()
        with socket.create_server(str(path), family=socket.AF_UNIX):
            assert shop.ok(line, **listed) == str(path.stat().st_ino)
