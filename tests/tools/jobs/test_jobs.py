import asyncio
import os
import signal
import subprocess
import sys

import pytest
import uvloop
from commands import Shop
from harness import needs, until

from tools.jobs import job as jobs
from tools.sandbox import bwrap as sandbox

WAITS = "echo 1 >> n; echo begun; until [ -e go ]; do sleep 0.02; done; echo end; exit 3"
# The descendant ignores TERM, leaves the session, and holds a lock for as long as it lives.
STUBBORN = "trap '' TERM; setsid flock lock sh -c 'echo started; touch n; sleep 600' & "


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, repository=False)


def abandon(shop, line, context, **arguments):
    """Starts a command, and leaves as a daemon does."""

    async def leave():
        task = asyncio.create_task(shop.call(line, context, **arguments))
        await asyncio.to_thread(until, (shop.project / "n").exists)
        task.cancel()

    uvloop.run(leave())


def is_locked(shop):
    return subprocess.run(["flock", "-n", shop.project / "lock", "true"]).returncode != 0


def test_a_command_outlives_a_killed_daemon_and_its_real_result_is_collected(shop):
    script = (
        "import asyncio, sys; from tools.ejecutar import *; from events.values import Plan\n"
        "call, context = Ejecutar(comando=sys.argv[1]), Context(*sys.argv[2:])\n"
        "asyncio.run(run(call, Plan(), context, asyncio.Event()))"
    )
    words = [sys.executable, "-c", script, WAITS, shop.project, shop.state, "j"]
    with subprocess.Popen(words, start_new_session=True) as daemon:
        until((shop.project / "n").exists)
        os.killpg(daemon.pid, signal.SIGKILL)
    (shop.project / "go").touch()
    for _ in range(2):
        outcome = shop.run(WAITS, job="j", resumed=True)
        assert (outcome.text, outcome.exit, outcome.error) == ("begun\nend\n[exit 3]", 3, True)
    assert (shop.project / "n").read_text() == "1\n"
    assert "n" in [change.path for change in outcome.changes]


def test_calls_that_race_for_one_job_run_it_once(shop):
    async def race(context):
        return await asyncio.gather(*(shop.call("echo 1 >> n", context) for _ in range(4)))

    assert [outcome.exit for outcome in uvloop.run(race(shop.context()))] == [0] * 4
    assert (shop.project / "n").read_text() == "1\n"


def test_a_command_that_died_with_its_wrapper_has_an_unknown_outcome_and_is_not_repeated(shop):
    abandon(shop, WAITS, shop.context(job="j"))
    folder = shop.state / "jobs" / "j"
    until((folder / "head").read_bytes)
    os.kill(int((folder / "started").read_text()), signal.SIGKILL)
    outcome = shop.run(WAITS, job="j", resumed=True)
    assert outcome.text.startswith("begun\n[outcome unknown")
    assert (outcome.error, outcome.exit) == (True, None)
    assert (shop.project / "n").read_text() == "1\n"


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_time_limit_ends_every_descendant_with_no_daemon(shop, sandbox):
    abandon(shop, STUBBORN + "wait", shop.context(job="j", sandbox=sandbox), segundos=1.5)
    until(lambda: not is_locked(shop))
    outcome = shop.run(STUBBORN + "wait", segundos=1.5, job="j", sandbox=sandbox)
    assert outcome.text.startswith("started\n[timeout: ended after 1.5 s")
    assert outcome.error


@pytest.mark.parametrize("sandbox", [True, False])
def test_background_processes_end_with_their_command(shop, sandbox):
    text = shop.ok(STUBBORN + "until [ -e n ]; do sleep 0.01; done", sandbox=sandbox)
    assert text.startswith("started\n[ended what it left running: flock, sh") and "`fondo`" in text
    assert not is_locked(shop)


def test_an_interrupted_command_may_tidy_up_and_returns_what_it_printed(shop):
    async def interrupt():
        stop = asyncio.Event()
        line = "sh -c 'trap \"rm n; exit\" TERM; echo begun; : > n; sleep 600 & wait'; echo no"
        task = asyncio.create_task(shop.call(line, shop.context(), stop))
        await asyncio.to_thread(until, (shop.project / "n").exists)
        stop.set()
        return await task, await shop.call("touch late", shop.context(), stop)

    running, late = uvloop.run(interrupt())
    assert running.text.startswith("begun\n[interrupted")
    assert late.text.startswith("not run")
    assert running.error and late.error
    assert os.listdir(shop.project) == []


def test_stopping_the_daemon_ends_commands_and_their_observation_says_so(shop):
    abandon(shop, WAITS, shop.context(job="j"))
    uvloop.run(jobs.end_all(str(shop.state)))
    assert "the daemon's stop ended it" in shop.run(WAITS, job="j").text
    jobs.forget(str(shop.state), "j")
    assert os.listdir(shop.state / "jobs") == []


def test_a_sweep_ends_and_removes_all_but_the_jobs_named(shop):
    shop.ok("true", job="kept")
    abandon(shop, STUBBORN + "wait", shop.context(job="stray"))
    assert is_locked(shop)
    jobs.sweep(str(shop.state), {"kept"})
    assert not is_locked(shop)
    assert os.listdir(shop.state / "jobs") == ["kept"]


def test_a_command_starts_again_only_if_its_sandbox_never_came_up(shop, monkeypatch):
    needs("bwrap")
    build, vanished = sandbox.build, [["--ro-bind", "/dev/null", "/usr/a-socket-that-is-gone"]]

    def racing(*arguments, **options):
        box = build(*arguments, **options)
        box.options.extend(vanished.pop() if vanished else [])
        return box

    monkeypatch.setattr(sandbox, "build", racing)
    outcome = shop.run("echo 1 >> n; echo 'bwrap: its own words'; exit 1")
    assert (outcome.text, vanished) == ("bwrap: its own words\n[exit 1]", [])
    assert (shop.project / "n").read_text() == "1\n"
