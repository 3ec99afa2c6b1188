"""What `orq worker` and `orq workers` run. Neither needs a daemon.

`serve FOLDER SLOTS FLAGS` is a worker. `list FLAGS` prints JSON. FLAGS is settings, as JSON.
"""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec

import msgspec

from events.errors import Expected
from events.home.paths import Home, project_of
from orchestrator.errors import BadInput, Refused
from orchestrator.own_log import keep_own_log
from orchestrator.settings.load import load
from orchestrator.settings.schema import Settings
from orchestrator.workers.dispatch.doctor import NO_EXTRA, roll
from orchestrator.workers.host import folder
from tools.history.store import Store
from tools.sandbox import bwrap

FAILED, USAGE = 1, 2
JOIN_SECONDS = 12


async def serve(home: Home, slots: int, settings: Settings) -> None:
    from orchestrator.workers.connection import OUTAGES, connect, explained
    from orchestrator.workers.host.worker import Host

    name = folder.name_of(home)
    try:
        async with asyncio.timeout(JOIN_SECONDS):
            client = await connect(settings.workers, name)
            with suppress(StopAsyncIteration):  # tries the namespace, the key and the version
                await anext(client.list_activities("ActivityId='orq'", limit=1))
        if problem := bwrap.problem():
            logging.getLogger(__name__).warning("no_sandbox why=%s", problem)
        host = Host(name, Store(home.folder), slots, settings, _environment(settings))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, host.drain)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, host.quit)
        await host.serve(client)  # the SDK gives up on a key that is revoked
    except OUTAGES as error:
        raise Refused(explained(settings.workers, error)) from error


def _environment(settings: Settings) -> dict[str, str]:
    """It names what this machine's settings hold, for the sandbox to hide and results to mask."""
    own = {"ORQ_HOME": str(Home().folder), "ORQ_WORKERS_API_KEY": settings.workers.api_key}
    if key := settings.workers.tls_key:
        own["ORQ_WORKERS_TLS_KEY"] = os.path.abspath(os.path.expanduser(key))
    return {**os.environ, **own}


def run(action: str, *words: str) -> None:
    # A worker serves any project, so it takes no project's settings.
    project = project_of(".") if action == "list" else "/"
    settings = load(Home(), project, os.environ, msgspec.json.decode(words[-1])).settings
    if not settings.workers.address:
        raise BadInput("No workers are set up. Give --address, or set workers.address.")
    if not find_spec("temporalio"):
        raise BadInput(NO_EXTRA)
    if action == "list":
        sys.stdout.buffer.write(msgspec.json.encode(asyncio.run(roll(settings.workers))))
        return
    folder.claim(home := Home(words[0]))
    keep_own_log()
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # a retried attempt is no fault
    asyncio.run(serve(home, int(words[1]), settings))


if __name__ == "__main__":
    status = 0
    try:
        run(*sys.argv[1:])
    except (Expected, OSError) as error:
        print(f"orq: {error}", file=sys.stderr)
        status = USAGE if isinstance(error, BadInput) else FAILED
    sys.stdout.flush()
    os._exit(status)  # the SDK's threads may still be retrying
