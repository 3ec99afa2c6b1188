"""Commands that stay. Each is a job whose folder says whose it is, and is kept after its end."""

import os
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from tools.files.disguises import Fingerprint, fingerprints
from tools.jobs import launch
from tools.jobs.job import Job, Result, jobs_in
from tools.jobs.launcher.children import descendants
from tools.jobs.ports import listening
from tools.tool import Context, ToolError

MAX_RUNNING = 8  # for each agent
MAX_ENDED = 8  # kept for each agent
KEPT_SECONDS = 7 * 86_400

ENDINGS = {
    "running": "is running",
    "exited": "ended with exit {exit}",
    "timeout": "ended at its time limit",
    "unready": "did not run: the sandbox could not be set up",
    "unknown": "ended and left no exit status (a reboot, a kill or a full disk)",
    "interrupted": "was stopped",
    "user": "was stopped by the user",
    "stopped": "was ended by the daemon's stop",
    "cancelled": "was ended by a cancel",
    "dismissed": "was ended by a dismissal",
    "cleared": "was ended by `orq clear`",
    "stricter": "was ended, and its output dropped, since stricter rules came into force",
    "exposed": "was ended, since a secret file was made or changed under it. Start it again",
}

_numbering = threading.Lock()


class About(msgspec.Struct):
    agent: str  # as `Context.agent`
    number: int
    command: str
    started_at: float
    own_network: bool  # else it is on the host's
    folder: str
    secrets: list[Fingerprint] = []  # of the values that it could read


@dataclass(frozen=True)
class Background:
    """Its methods may block."""

    job: Job
    about: About

    def describe(self, result: Result | None) -> str:
        words = ENDINGS[result.ending].format(exit=result.exit) if result else "is starting"
        return f"background command {self.about.number} {words}"

    @property
    def told(self) -> bool:
        """Whether its agent knows of its end, or is waiting for it."""
        return (self.job.folder / "told").exists()

    def mark_told(self, told: bool = True) -> None:
        with suppress(OSError):
            if told:
                (self.job.folder / "told").touch()
            else:
                (self.job.folder / "told").unlink()

    def stop(self, reason: str) -> None:
        self.job.end(reason)
        self.job.join()

    def drop_output(self) -> None:
        for name in ("head", "recent", "tail"):
            (self.job.folder / name).unlink(missing_ok=True)

    def ports(self) -> list[int]:
        """The TCP ports that its processes listen on. Only Linux tells."""
        wrapper = self.job.read("started")
        if not (wrapper and self.job.running):
            return []
        sockets = set()
        for pid in descendants(int(wrapper)):
            with suppress(OSError):
                for file in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        sockets.add(os.readlink(f"/proc/{pid}/fd/{file}"))
        if not any(link.startswith("socket:") for link in sockets):
            return []  # the kernel takes milliseconds to list even an empty table
        ports = listening(int(wrapper)).items()
        return sorted({port for inode, port in ports if f"socket:[{inode}]" in sockets})


def load(job: Job) -> Background | None:
    """Blocking."""
    try:
        return Background(job, msgspec.json.decode(job.read("about"), type=About))
    except (OSError, msgspec.DecodeError):
        return None


def listed(home: str, agent: str | None = None) -> list[Background]:
    """Blocking. Oldest first."""
    found = filter(None, map(load, jobs_in(home, background=True)))
    own = [one for one in found if agent in (None, one.about.agent)]
    return sorted(own, key=lambda one: one.about.started_at)


def register(
    job: Job, context: Context, command: str, *, own_network: bool, secrets: Iterable[str]
) -> None:
    """Blocking. Gives a job that is about to start its number."""
    with _numbering:
        others = [
            one for one in listed(context.home, context.agent) if one.job.folder != job.folder
        ]
        ended = [one for one in others if not one.job.running]
        if len(others) - len(ended) >= MAX_RUNNING:
            raise ToolError(
                f"You have {MAX_RUNNING} background commands running. End one with `job stop N`."
            )
        number = max((one.about.number for one in others), default=0) + 1
        about = About(context.agent, number, command, time.time(), own_network, context.folder)
        about.secrets = fingerprints(secrets)
        (job.folder / "about").write_bytes(msgspec.json.encode(about))
    for old in ended[:-MAX_ENDED]:
        shutil.rmtree(old.job.folder, ignore_errors=True)


def remove_old(home: str) -> None:
    """Blocking."""
    for job in jobs_in(home, background=True):
        with suppress(OSError):
            if job.folder.stat().st_mtime < time.time() - KEPT_SECONDS and not job.running:
                shutil.rmtree(job.folder)


def forward(home: str, agent: str, port: int) -> int:
    """Blocking. The port of the host's loopback that leads to `port` in the agent's network."""
    reply = launch.ask_if_running(home, True, {"agent": agent, "forward": port}) or {}
    if not reply.get("port"):
        raise ToolError(f"Port {port} cannot be forwarded: {reply.get('problem', 'it is gone')}.")
    return int(reply["port"])
