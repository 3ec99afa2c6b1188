"""Runs a task's shell lines in the sandbox that agents' commands have, without the daemon."""

import os
import re
import shlex
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, NamedTuple

from cli.client.api import Client
from cli.errors import Failure
from projections.views.display import first_line
from tools.jobs.process import end_group_blocking, start_group_blocking
from tools.sandbox import confine
from tools.tool import Context, ToolError

MAX_OUTPUT_LINES = 1000
MAX_LINE_BYTES = 4000
DRAIN_SECONDS = 5
LOOK_SECONDS = 60
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\x1b\(B")


class Ended(NamedTuple):
    exit: int | None  # None: time ran out
    output: str  # its end, without colour


@dataclass(frozen=True)
class Launch:
    argv: list[str]  # the words before a shell line
    env: dict[str, str]
    folder: Path

    def run(self, line: str, seconds: float, see: Callable[[str], None] | None = None) -> Ended:
        """`see` gets every line that is printed."""
        lines: deque[str] = deque(maxlen=MAX_OUTPUT_LINES)
        reading, writing = os.pipe()

        def drain() -> None:
            with open(reading, "rb") as pipe:
                while data := pipe.readline(MAX_LINE_BYTES):
                    lines.append(COLOUR.sub("", data.decode(errors="replace")))
                    if see:
                        see(lines[-1].rstrip())

        reader = Thread(target=drain, daemon=True)
        reader.start()
        with open(writing, "wb") as pipe:
            # bubblewrap enters the folder itself: until then, nothing there may be loaded.
            start = "/" if "--chdir" in self.argv else self.folder
            words = [*self.argv, line]
            process = start_group_blocking(words, start, self.env, stdout=pipe, stderr=pipe)
        exit = None
        with suppress(subprocess.TimeoutExpired):
            exit = process.wait(seconds)
        end_group_blocking(process)
        reader.join(DRAIN_SECONDS)
        output = "".join(lines.copy())
        if exit and output.startswith("bwrap: "):
            raise Failure(f"The sandbox did not start: {first_line(output)}")
        return Ended(exit, output)


@dataclass(frozen=True)
class Sandbox:
    client: Client
    settings: Mapping[str, Any]
    scratch: Path

    @property
    def is_on(self) -> bool:
        return bool(self.settings["sandbox"] == "on")

    def context(
        self, folder: Path, *, writable: Iterable[str] = (), readable: Iterable[str] = ()
    ) -> Context:
        return Context(
            folder=str(folder),
            home=str(self.client.home.folder),
            job="check",
            env=self.client.caller()["env"],
            sandbox=self.is_on,
            pass_env=tuple(self.settings["pass_env"]),
            pass_files=tuple(self.settings["pass_files"]),
            writable=(*self.settings["writable"], *writable),
            readable=(*self.settings["readable"], *readable),
        )

    def launch(
        self,
        folder: Path,
        home: Path,
        *,
        network: bool = False,
        writable: Iterable[str] = (),
        readable: Iterable[str] = (),
    ) -> Launch:
        """`home` holds the private home folder, and what else the sandbox needs while it runs."""
        home.mkdir(parents=True, exist_ok=True)
        context = self.context(folder, writable=writable, readable=readable)
        try:
            argv, env = confine.launch(context, home, network=network)
        except (ToolError, OSError) as error:
            raise Failure(f"The check cannot run: {error}") from None
        return Launch(argv, env, folder)

    def visible(self, paths: list[Path]) -> list[Path]:
        """Those of the folders that a command finds anything in."""
        if not (self.is_on and paths):
            return []
        with TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as place:
            (folder := Path(place, "look", "here")).mkdir(parents=True)
            quoted = (shlex.quote(str(path)) for path in paths)
            looks = (f'[ -n "$(ls -A {path})" ] && echo {n}' for n, path in enumerate(quoted))
            (folder / "looks").write_bytes(os.fsencode("\n".join(looks)))
            ended = self.launch(folder, Path(place, "home")).run(". ./looks", LOOK_SECONDS)
        return [paths[int(line)] for line in ended.output.splitlines() if line.isdigit()]
