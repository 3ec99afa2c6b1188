"""What the demo's user does. Each command that is shown really runs."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass

from cli.client import process
from cli.client.api import Client
from cli.client.stream import Logged, Stream
from cli.errors import Failure
from cli.options import options
from cli.terminal.output import say, show
from cli.terminal.progress import WorkProgress
from cli.terminal.questions import describe
from events.home.python import ORQ
from events.kinds import QuestionAsked, ResultReturned, ToolReturned
from projections.wire.api import RequestView

FIX = "A split bill loses a cent, and receipts lack the total. Fix both."
TIDY = "Tidy up the folder."
CHECK = "python3 -B -m unittest"


@dataclass
class Tour:
    client: Client
    pause_seconds: float | None  # on the canvas: changes ask, and a question stays up this long

    def run(self) -> RequestView:
        say("1. A team works in worktrees, and its daemon is killed half-way.", "bold")
        result = self.send(FIX, check=CHECK, kill_after="Bruno")
        say("\n2. Any line can say who wrote it, why, and what checked it.", "bold")
        self.type("orq", "why", "bill.py:9")
        say("\n3. What an agent destroys comes back, even if git never had it.", "bold")
        self.send(TIDY)
        self.type("orq", "undo", "Ana", "--yes")
        self.type("cat", "notes/owed.txt")
        return result

    def send(self, task: str, check: str = "", kill_after: str | None = None) -> RequestView:
        """`kill_after` names the agent whose first change is the moment for the kill."""
        yes = self.pause_seconds is None
        flags = (" --yes" if yes else "") + (f' --check "{check}"' if check else "")
        say(f'$ orq send Ana "{task}"{flags}', "cyan")
        sent = self.client.send(task, "Ana", {"check": check, "yes": yes})
        progress = WorkProgress("Ana")
        with closing(Stream(self.client, sent.seq - 1, session=sent.session)) as stream:
            for heard in stream:
                progress.hear(heard)
                event = heard.event if isinstance(heard, Logged) else None
                if isinstance(event, ResultReturned) and event.request == sent.request:
                    break
                if isinstance(event, QuestionAsked):
                    self.agree(sent.session)
                if isinstance(event, ToolReturned) and event.changes and event.agent == kill_after:
                    self.kill()
                    kill_after = None
        result = self.client.request(sent.session, sent.request)
        if result.status != "done":
            raise Failure(f"The demo ended as {result.status}: {result.text} Try `orq doctor`.")
        if not options.json:
            show(result.text)
        progress.conclude()
        return result

    def kill(self) -> None:
        """The stream starts the daemon again, as it does for any client."""
        if pid := process.status(self.client.home).pid:
            say(f"$ kill -9 {pid}    # the daemon. A new one goes on from the log", "cyan")
            os.kill(pid, signal.SIGKILL)

    def agree(self, session: str) -> None:
        for question in self.client.questions(session=session)[:1]:
            print("\n" + describe(question, sys.stderr), end="", file=sys.stderr)
            time.sleep(self.pause_seconds or 0)
            with suppress(Failure):  # answered on the canvas meanwhile
                self.client.answer(question.id, "yes")
                say(f"$ orq answer {question.id} yes    # the demo answers for you\n", "cyan")

    def type(self, *words: str) -> None:
        say(f"$ {shlex.join(words)}", "cyan")
        sys.stdout.flush()
        command = [*ORQ, *words[1:]] if words[0] == "orq" else words
        looks = {name: os.environ[name] for name in ("TERM", "NO_COLOR") if name in os.environ}
        done = subprocess.run(
            command,
            cwd=self.client.folder,
            env={**self.client.env, **looks},
            stdout=sys.stderr if options.json else None,
        )
        if done.returncode:
            raise Failure(f"`{shlex.join(words)}` failed in the demo. Try `orq doctor`.")
