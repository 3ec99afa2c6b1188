"""`orq worker` and `orq workers`. They talk to Temporal themselves, and need no daemon."""

import os
import subprocess
import sys
from typing import Any

import click
import msgspec

from cli.errors import Failure, last_line
from cli.options import options
from cli.terminal.output import say, show_json, table
from events.home.python import module_command

PROGRAM = module_command("orchestrator.workers")
MAX_SLOTS = 1000

address_option = click.option(
    "--address",
    metavar="HOST:PORT",
    default="",
    help="The Temporal server. Default: workers.address.",
)


@click.option(
    "--dir", "folder", metavar="FOLDER", required=True, help="Its own, for clones and commands."
)
@address_option
@click.option(
    "--slots",
    metavar="N",
    type=click.IntRange(1, MAX_SLOTS),
    help="Colleagues at once. Default: one a processor.",
)
def worker(folder: str, address: str, slots: int | None) -> None:
    """Run colleagues' tools on this machine, for daemons elsewhere, until Ctrl-C.

    On SIGTERM it finishes the calls in flight first.
    """
    if not folder:
        raise click.BadParameter("Give a folder.", param_hint="--dir")
    os.chdir(options.folder)
    words = [folder, str(slots or os.cpu_count() or 1), _flags(address)]
    os.execv(sys.executable, [*PROGRAM, "serve", *words])


@address_option
def workers(address: str) -> None:
    """List the remote workers and their load."""
    command = [*PROGRAM, "list", _flags(address)]
    done = subprocess.run(command, cwd=options.folder, capture_output=True)
    if done.returncode:
        said = last_line(done.stderr)
        raise Failure(said.removeprefix("orq: "), done.returncode)
    found = msgspec.json.decode(done.stdout)
    if options.json:
        show_json(found)
    elif found:
        table(list(map(_row, found)), ["WORKER", "STATE", "SLOTS", "CALLS", "LOAD", "COLLEAGUES"])
    else:
        say("No worker has joined. Start one with `orq worker`.")


def _row(worker: dict[str, Any]) -> list[Any]:
    if worker["state"] == "silent":
        return [worker["name"], (worker["state"], "yellow"), "", "", "", ""]
    used = f"{len(worker['colleagues'])}/{worker['slots']}"
    load = used, str(worker["calls"]), f"{worker['load']:.1f}"
    state = worker["state"], "green" if worker["state"] == "ready" else "yellow"
    return [worker["name"], state, *load, ", ".join(worker["colleagues"])]


def _flags(address: str) -> str:
    return msgspec.json.encode({"workers.address": address} if address else {}).decode()
