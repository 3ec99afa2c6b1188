"""Following work as it happens. One thread listens; the main one draws, asks and decides."""

import sys
import time

from cli.client.api import Client
from cli.client.stream import STOPPED, Feed, Logged, Stream
from cli.errors import CANCELLING
from cli.terminal.output import is_terminal, say
from cli.terminal.progress import IDLE_SECONDS, Progress, WorkProgress
from cli.terminal.questions import ask, can_ask
from events import kinds as k
from projections.wire.api import OPEN, RequestView

QUEUED_SECONDS = 1.0  # a request that has not begun by then may be behind a question


def say_stopped() -> None:
    say(STOPPED, "yellow")


class Follower:
    """Follows one request until it is over, or waits on a question that nobody here can answer."""

    def __init__(
        self, client: Client, session: str, agent: str, request: int, seq: int, detail: int = 0
    ) -> None:
        """`detail` is -1 for warnings only, 0 for the work, and 1 for the whole trace."""
        self.client = Client(client.folder, client.home, client.env, say_stopped)
        self.session, self.request = session, request
        self.progress: Progress
        live = is_terminal(sys.stderr) and detail >= 0
        if live:
            from cli.terminal.live import LiveTrace, LiveWork

            self.progress = (LiveTrace if detail else LiveWork)(client, agent, session=session)
        else:
            self.progress = Progress(agent, quiet=detail < 0) if detail else WorkProgress(agent)
        self.feed = Feed(Stream(self.client, seq - 1, session=session, deltas=live and not detail))
        self.look_at: float | None = time.monotonic() + QUEUED_SECONDS
        self.unstarted: set[int] = set()
        self.over = False
        self.cancelling = False

    def run(self, address: str = "") -> RequestView:
        """With the agent's `address`, Ctrl-C cancels the request. Without, it only leaves."""
        with self.feed:
            while True:
                try:
                    return self._follow()
                except KeyboardInterrupt:
                    if self.cancelling or not address:
                        raise
                    self.cancelling = True
                finally:
                    self.progress.pause()
                self._cancel(address)

    def _cancel(self, address: str) -> None:
        say(CANCELLING, "yellow")
        if self.client.request(self.session, self.request).status in OPEN:
            self.client.act("cancel", address, self.request)
        else:
            self.over = True

    def _follow(self) -> RequestView:
        while not self.over:
            self._listen(min(self.progress.tick_seconds, self._patience()))
            self.progress.draw()
            if self.over or self.look_at is None or time.monotonic() < self.look_at:
                continue
            self.look_at = None
            view = self.client.request(self.session, self.request)
            if view.status == "waiting" and not self.cancelling and not self._ask(view):
                return view
        return self.client.request(self.session, self.request)

    def _patience(self) -> float:
        return IDLE_SECONDS if self.look_at is None else max(0, self.look_at - time.monotonic())

    def _listen(self, seconds: float) -> None:
        for heard in self.feed.take(seconds):
            if self.over:
                return
            self.progress.hear(heard)
            match heard.event if isinstance(heard, Logged) else None:
                case k.ResultReturned(request=self.request):
                    self.over = True
                case k.RequestReceived(request=number):  # it may queue behind an old question
                    self.unstarted.add(number)
                    if self.look_at is None:
                        self.look_at = time.monotonic() + QUEUED_SECONDS
                case k.RequestStarted(request=number):
                    self.unstarted.discard(number)
                    if self.look_at and not self.unstarted:
                        self.look_at = None
                case k.QuestionAsked():
                    self.look_at = 0

    def _ask(self, view: RequestView) -> bool:
        """False if nobody is here, or the user leaves the question for later with Ctrl-D."""
        if not can_ask():
            return False
        self.progress.pause()
        try:
            ask(self.client, view.questions[0], lambda: self.feed.stream.after)
        except EOFError:
            return False
        self.look_at = 0
        return True
