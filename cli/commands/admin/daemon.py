"""`orq daemon`. Only `start` and `restart` ever start it."""

import os
import sys
import time
from collections import deque

import click

from cli.client import process
from cli.errors import FAILED, USAGE, Failure
from cli.terminal.output import report, say
from events.home.paths import Home
from projections.wire.api import DaemonStatus

FOLLOW_SECONDS = 0.2
ACTIONS = ("start", "stop", "restart", "status", "logs", "install")


@click.argument("action", metavar="[ACTION]", type=click.Choice(ACTIONS), default="start")
@click.option("--foreground", is_flag=True, help="start: stay attached.")
@click.option(
    "--lines",
    "-n",
    metavar="N",
    type=click.IntRange(min=0),
    default=50,
    show_default=True,
    help="logs: how many.",
)
@click.option("--follow", "-f", is_flag=True, help="logs: keep printing.")
@click.option("--now", is_flag=True, help="restart: interrupt outside programs at work.")
def daemon(action: str, foreground: bool, now: bool, lines: int, follow: bool) -> None:
    """Start, stop, inspect or install the daemon. Other commands start it when they need it.

    \b
    start    Start it in the background, unless it runs. The default.
    stop     End it, with its commands and outside programs. Requests go on at the next start.
    restart  Replace it, ending nothing: it waits for outside programs at work.
    status   Say whether it runs.
    logs     Print the end of its own log.
    install  Write a user service, so that work resumes after a reboot.
    """
    home = Home()
    if foreground and action != "start":
        raise Failure(f"--foreground goes with `start`, not `{action}`.", USAGE)
    if now and action != "restart":
        raise Failure(f"--now goes with `restart`, not `{action}`.", USAGE)
    if foreground:
        home.create()
        os.chdir("/")
        os.execve(sys.executable, [*process.COMMAND, "--foreground"], process.environment(home))
    match action:
        case "start":
            describe(process.start(home))
        case "restart":
            describe(process.restart(home, now=now))
        case "stop":
            stop(home)
        case "status":
            describe(process.status(home))
        case "logs":
            print_log(home, lines, follow)
        case "install":
            from cli.commands.admin.service import install

            install(home)


def stop(home: Home) -> None:
    from cli.client import programs

    interrupted = programs.at_work(home)
    if not process.stop(home):
        report(DaemonStatus(running=False), "The daemon is not running.")
        return
    report(DaemonStatus(running=False), "The daemon stopped.")
    if interrupted:
        say(f"Interrupted: {', '.join(interrupted)}. Tell each to go on.", "yellow")


def describe(status: DaemonStatus) -> None:
    state = f"running (pid {status.pid})" if status.running else "not running"
    report(status, f"The daemon is {state}.")
    if status.problem:
        say(status.problem, "red")
        sys.exit(FAILED)


def print_log(home: Home, lines: int, follow: bool) -> None:
    if not home.daemon_log.exists():
        raise Failure(f"There is no {home.daemon_log}: no daemon has run in the background.")
    with open(home.daemon_log, encoding="utf-8", errors="replace") as log:
        batch = list(deque(log, lines))
        while True:
            for line in batch:
                report({"line": line.rstrip()}, line.rstrip())
            if not follow:
                return
            sys.stdout.flush()
            time.sleep(FOLLOW_SECONDS)
            batch = log.readlines()
