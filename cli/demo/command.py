"""`orq demo` and `orq scripted`. Only the model's replies are scripted."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from cli.client import process
from cli.client.api import Client
from cli.client.stream import Heard, Logged, Stream
from cli.commands.past.replay import print_selection
from cli.errors import FAILED, Failure
from cli.options import options
from cli.terminal.output import say, show, show_json
from cli.terminal.progress import Progress
from cli.terminal.questions import describe
from events.home.paths import Home
from events.home.python import ORQ, module_command
from events.kinds import QuestionAnswered, QuestionAsked, ResultReturned
from events.log.reader import Reader
from projections.views.trace import Trace, TraceLine
from projections.wire.api import RequestView

FILES = Path(__file__).with_name("demo-files")
TASK = "Splitting 100.00 between three people loses a cent. Fix it, and have the fix checked."
CHECK = "python3 -B -m unittest"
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
The model's replies were scripted. To use a real one, install orq as its README says.
Then, in a repository of yours:
  export ANTHROPIC_API_KEY=...        # or ANTHROPIC_BASE_URL, for a local server
  orq send "Explain how this project is tested\""""


@click.option("--canvas", is_flag=True, help="Watch it on the canvas.")
@click.option(
    "--open/--no-open", "open_browser", default=True, help="With --canvas: open a browser."
)
def demo(canvas: bool, open_browser: bool) -> None:
    """Watch a team fix a bug in a temporary repository, with a scripted model and no key."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # leave through the clean-up below
        signal.signal(number, lambda *_: sys.exit(FAILED))
    for name in [name for name in os.environ if name.startswith(OWN_VARIABLES)]:
        del os.environ[name]
    say(OPENING, "bold")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="orq-demo-"))).resolve()
        pace = ["--pace", str(CANVAS_PACE_SECONDS * canvas)]
        url, _ = stack.enter_context(serving([*SCRIPTED, str(FILES / "script.toml"), *pace]))
        client = prepare(folder, url)
        stack.callback(process.stop, client.home)
        if canvas:
            command = [*CANVAS, "--open" if open_browser else "--no-open"]
            address, page = stack.enter_context(serving(command, cwd=client.folder))
            say(address)
            time.sleep(CANVAS_PAUSE_SECONDS)
        result = work(client, CANVAS_PAUSE_SECONDS * canvas)
        if not canvas:
            process.stop(client.home)
        print_replay(client.home, result)
        if canvas:
            say("\nThe canvas stays open. Ctrl-C ends the demo.", "bold")
            with suppress(KeyboardInterrupt):
                page.wait()
    if result.status != "done":
        raise Failure(f"The demo ended as {result.status}: {result.text} Try `orq doctor`.")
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
    path = f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ.get('PATH', '')}"
    own = {"ORQ_HOME": str(folder / "state"), "ORQ_MODEL": "scripted", "ANTHROPIC_BASE_URL": url}
    os.environ.update(own)  # for the canvas
    env = own | {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"}
    author = ["-c", "user.name=orq", "-c", "user.email=orq@localhost"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Split a bill"]):
        subprocess.run(["git", *words], cwd=project, env=env, stdout=subprocess.DEVNULL)
    return Client(project, Home(), env)


class Outline(Progress):
    """What the agents say, and how they end. The replay has the rest."""

    def hear(self, heard: Heard) -> None:
        if not (isinstance(heard, Logged) and isinstance(heard.event, QuestionAnswered)):
            super().hear(heard)

    def write(self, line: TraceLine) -> None:
        if line.kind not in ("turn", "call", "observation", "question"):
            super().write(line)


def work(client: Client, pause_seconds: float) -> RequestView:
    """Sends the task, and says yes to each question as a user would."""
    say(f'$ orq send Ana --check "{CHECK}" "{TASK}"', "cyan")
    sent = client.send(TASK, "Ana", {"check": CHECK})
    outline = Outline("Ana")
    with closing(Stream(client, sent.seq - 1, session=sent.session)) as stream:
        for heard in stream:
            outline.hear(heard)
            event = heard.event if isinstance(heard, Logged) else None
            if isinstance(event, ResultReturned) and event.request == sent.request:
                break
            if isinstance(event, QuestionAsked):
                for question in client.questions(session=sent.session)[:1]:
                    print("\n" + describe(question, sys.stderr), end="", file=sys.stderr)
                    time.sleep(pause_seconds)
                    with suppress(Failure):  # answered on the canvas meanwhile
                        client.answer(question.id, "yes")
                        say(
                            f"$ orq answer {question.id} yes    # the demo answers for you\n",
                            "cyan",
                        )
    return client.request(sent.session, sent.request)


def print_replay(home: Home, result: RequestView) -> None:
    if options.json:
        show_json(result)
        return
    show("\n$ orq replay last    # rebuilt from the log alone", "cyan")
    with closing(Reader(home.log)) as reader:
        print_selection(reader.events(result.session, []), Trace(), False)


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
    os.execv(sys.executable, [*SCRIPTED, *words, *["--json"] * options.json])
