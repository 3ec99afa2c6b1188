"""`orq demo` and `orq scripted`. Only the model's replies are scripted."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from cli.client import process
from cli.client.api import Client
from cli.demo.tour import Tour
from cli.errors import FAILED
from cli.options import options
from cli.terminal.output import say, show_json
from events.home.paths import Home
from events.home.python import ORQ, module_command

FILES = Path(__file__).with_name("demo-files")
SCRIPTED = module_command("cli.demo.scripted")
CANVAS = [*ORQ, "canvas"]
OWN_VARIABLES = ("ANTHROPIC_", "OPENAI_", "ORQ_", "OTEL_", "GIT_")
CANVAS_PACE_SECONDS = 0.2  # between two pieces of a reply
CANVAS_PAUSE_SECONDS = 4  # for the page to open, and for a question to be read
OPENING = """\
The model's replies in this demo are scripted. The daemon, the tools and the log are real.
They work on a temporary copy of a small repository, and nothing of yours is touched.
"""
CLOSING = """
The model's replies were scripted. For a real one, with orq installed, in a repository of yours:
  export ANTHROPIC_API_KEY=...        # or ANTHROPIC_BASE_URL, for a local server
  orq send "Explain how this project is tested\""""


@click.option("--canvas", is_flag=True, help="Watch it on the canvas.")
@click.option(
    "--open/--no-open", "open_browser", default=True, help="With --canvas: open a browser."
)
def demo(canvas: bool, open_browser: bool) -> None:
    """Watch a team outlive a kill, and a deletion undone, with a scripted model and no key."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # leave through the clean-up below
        signal.signal(number, lambda *_: sys.exit(FAILED))
    for name in [name for name in os.environ if name.startswith(OWN_VARIABLES)]:
        del os.environ[name]
    say(OPENING, "bold")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="orq-demo-"))).resolve()
        pace = ["--pace", str(CANVAS_PACE_SECONDS if canvas else 0)]
        url, _ = stack.enter_context(serving([*SCRIPTED, str(FILES / "script.toml"), *pace]))
        client = prepare(folder, url)
        stack.callback(process.stop, client.home)
        if canvas:
            command = [*CANVAS, "--open" if open_browser else "--no-open"]
            address, page = stack.enter_context(serving(command, cwd=client.folder))
            say(address)
            time.sleep(CANVAS_PAUSE_SECONDS)
        result = Tour(client, CANVAS_PAUSE_SECONDS if canvas else None).run()
        if options.json:
            show_json(result)
        if canvas:
            say("\nThe canvas stays open. Ctrl-C ends the demo.", "bold")
            with suppress(KeyboardInterrupt):
                page.wait()
    say(CLOSING)


@contextmanager
def serving(command: list[str], **how: Any) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """A server, and the address that it prints first."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how) as server:
        try:
            if not (address := server.stdout and server.stdout.readline().strip()):
                sys.exit(server.wait() or FAILED)  # it has said why
            yield address, server
        finally:
            server.terminate()


def prepare(folder: Path, url: str) -> Client:
    """A user with a home, a project and an orq of its own."""
    project, home = folder / "tab", folder / "home"
    shutil.copytree(FILES / "tab", project, ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir()
    (project / ".gitignore").write_text("notes/\n")
    (project / "notes").mkdir()
    (project / "notes/owed.txt").write_text("Marta still owes 12.50 for Friday.\n")
    path = f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ.get('PATH', '')}"
    own = {"ORQ_HOME": str(folder / "state"), "ORQ_MODEL": "scripted", "ANTHROPIC_BASE_URL": url}
    os.environ.update(own)  # for the canvas
    env = own | {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"}
    author = ["-c", "user.name=orq", "-c", "user.email=orq@localhost"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Split a bill"]):
        subprocess.run(["git", *words], cwd=project, env=env, stdout=subprocess.DEVNULL)
    return Client(project, Home(), env)


@click.argument("script", help="A TOML file of replies.")
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="0 for any free one."
)
@click.option(
    "--pace",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    default=0,
    help="Between pieces of a reply.",
)
def scripted(script: str, port: int, pace: float) -> None:
    """Serve a script's replies on 127.0.0.1, and print the address for ANTHROPIC_BASE_URL."""
    words = [os.path.join(options.folder, script), f"--port={port}", f"--pace={pace}"]
    if options.json:
        words.append("--json")
    os.execv(sys.executable, [*SCRIPTED, *words])
