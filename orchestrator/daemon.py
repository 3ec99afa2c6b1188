"""The daemon's process: one per ORQ_HOME. Run as `python -P -m orchestrator.daemon`."""

import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial

import uvloop
from aiohttp import web

from events.home.paths import ANOTHER_RUNS, Home
from events.log.schema import LogError
from orchestrator.api.app import BUILD, application
from orchestrator.effects import workspaces
from orchestrator.effects.calls import job_name
from orchestrator.effects.perform import perform
from orchestrator.engine import notify
from orchestrator.engine.after_commit import follow_up
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Engine
from orchestrator.history import integration, undoing
from orchestrator.history.upkeep import limit, moves
from orchestrator.own_log import keep_own_log
from orchestrator.team import catalog as team
from orchestrator.telemetry import switch as otel
from projections.state.session import Session
from tools.jobs.job import end_all, sweep

LOCK_TRIES = 20
MAX_OPEN_FILES = 65_536
MAX_OWN_LOG_BYTES = 10_000_000
YOUNG_OBJECTS = 5000  # between collections; with fewer, those of turns in flight are walked again
logger = logging.getLogger(__name__)


async def serve(home: Home) -> bool:
    """Returns whether running commands are to be ended."""
    loop = asyncio.get_running_loop()
    leaving: asyncio.Future[bool] = loop.create_future()

    def leave(end_commands: bool) -> None:
        if not leaving.done():
            leaving.set_result(end_commands)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, leave, False)
    engine = Engine(home, perform, team.offered)
    await asyncio.to_thread(limit.clear_litter, home)  # it may be what filled the disk
    busy, telemetry = await engine.open(), ExitStack()
    runner = web.AppRunner(
        application(engine, leave),
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.05,
    )

    async def listen() -> None:
        await web.SockSite(runner, _listen(home), backlog=4096).start()

    async def listen_again() -> None:
        if not (leaving.done() or home.socket.exists()):
            await listen()

    try:
        await asyncio.to_thread(_sweep, engine, busy)
        await notify.resume(engine, busy)
        engine.feed.listeners.append(partial(follow_up, engine))
        telemetry.enter_context(otel.exporting(home, engine.log.seq))
        await backgrounds(engine).resume()
        engine.feed.listeners.append(limit.Limit(engine).hear)
        await moves.follow_restore(engine)
        engine.start(busy)
        workspaces.resume(engine, busy)
        await integration.finish_interrupted(engine)
        await undoing.finish_interrupted(engine)
        logger.info("started pid=%s build=%s resumed=%s", os.getpid(), BUILD, len(busy))
        del busy
        home.stopped.unlink(missing_ok=True)
        await runner.setup()
        await listen()
        loop.add_signal_handler(signal.SIGURG, lambda: engine.spawn(listen_again()))
        engine.models.warm()
        if await leaving:
            with suppress(OSError):
                otel.forget(home)
                home.stopped.touch()
    finally:
        home.socket.unlink(missing_ok=True)
        await runner.cleanup()
        await engine.close()
        telemetry.close()
    return leaving.result()


def _sweep(engine: Engine, busy: list[Session]) -> None:
    """Removes the files of commands whose results were logged just before a crash."""
    agents = [(session, agent) for session in busy for agent in session.agents.values()]
    running = {
        job_name(session, call) for session, agent in agents for call in agent.calls.values()
    }
    sweep(str(engine.home.folder), running)


def _listen(home: Home) -> socket.socket:
    home.socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with home.socket_address() as address:
        listener.bind(address)
    home.socket.chmod(0o600)
    return listener


def _take_lock(home: Home) -> str:
    """Holds it until the process ends. Returns the pid of the daemon that has it, if one does."""
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(LOCK_TRIES):  # a client that is only looking holds it for a moment
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(lock, os.write(lock, b"%d\n" % os.getpid()))
            return ""
        time.sleep(0.01)
    return home.lock.read_text().strip() or "unknown"


def main() -> int:
    home = Home()
    try:
        home.create()
        if other := _take_lock(home):
            print(f"orq: a daemon already runs on {home.folder}, as pid {other}.", file=sys.stderr)
            return ANOTHER_RUNS
        if home.daemon_log.exists() and home.daemon_log.stat().st_size > MAX_OWN_LOG_BYTES:
            os.truncate(home.daemon_log, 0)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):  # each streaming agent holds a socket
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, MAX_OPEN_FILES), most))
        keep_own_log()
        gc.set_threshold(YOUNG_OBJECTS)
        if uvloop.run(serve(home)):  # its threads have ended too, so none is starting a command
            uvloop.run(end_all(str(home.folder)))
        logger.info("stopped")
    except (LogError, OSError) as error:
        print(f"orq: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # all is on disk, and a thread may still be importing the SDK
