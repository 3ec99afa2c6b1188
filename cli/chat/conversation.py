"""What a chat knows and does. It never blocks, and it draws only through `Display`."""

import asyncio
import os
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from cli.chat import choices, shell
from cli.chat.choices import Choice, Choices
from cli.chat.history import Past
from cli.chat.link import Outbox, Watch
from cli.chat.pastes import Pastes
from cli.client.api import Client, address_of, new_key
from cli.client.stream import Heard, Logged
from cli.client.threads import abandonable
from cli.errors import UNCONFIRMED, USAGE, Failure
from cli.terminal import tree
from cli.terminal.output import CHAT_COLUMNS, paint
from cli.terminal.questions import describe
from cli.terminal.width import STYLING, Span
from cli.terminal.work import Work
from events import kinds as k
from events.home.python import ORQ
from events.values import Mode
from projections.state.requests import mode_of
from projections.views.display import brief, cost
from projections.wire import routes
from projections.wire.api import (
    Accepted,
    AgentView,
    Caller,
    Problem,
    QuestionView,
    SetMode,
    Spend,
    Upload,
)
from projections.wire.settings import CommandView, ModelView, Setting

# From the strictest to the freest.
MODES: dict[Mode, Span] = {
    "plan": ("plan (reads only)", "cyan"),
    "ask": ("ask", ""),
    "edits": ("edits", "green"),
    "yes": ("yes", "yellow"),
}
MODE_REST_SECONDS = 1.0  # a freer mode that the key only passes through must allow nothing
CARRY_OUT = "Carry out the plan."
MAX_WAITING_ROWS = 4
MAX_TEAM_ROWS = 7  # every key draws them again


class Display(Protocol):
    def print(self, rows: list[str]) -> None: ...
    def refresh(self) -> None: ...
    def give_back(self, line: str) -> None: ...
    def offer_again(self) -> None: ...
    def remember(self, lines: list[str]) -> None: ...
    def leave(self) -> None: ...


class Conversation:
    display: Display

    def __init__(
        self, client: Client, settings: dict[str, Any], opening: dict[str, Any], mode: Mode | None
    ) -> None:
        self.client, self.settings, self.opening = client, settings, opening
        self.mode = mode or ("yes" if settings.get("yes") else None)  # until settings are read
        self.model: str = settings.get("model.name", "")
        self.address = self.session = ""
        self.work = Work("", conversation=True)
        self.team: list[AgentView] = []
        self.everyone: list[AgentView] = []  # of the project, as last listed
        self.models: list[ModelView] = []  # those that the settings name
        self.commands: list[CommandView] = []  # the user's and the project's own
        self.choices: Choices | None = None
        self.pastes = Pastes()
        self.outbox = Outbox(self.complain, self.flush)
        self.command: asyncio.Task[None] | None = None
        self.typed_ahead: deque[tuple[str, Callable[[], None]]] = deque()  # a line, and its start
        self.problem = ""
        self._listing: asyncio.Task[None] | None = None
        self._watch: Watch | None = None
        self._outputs: list[Upload] = []  # of `!` commands, for the next message
        self._settled: set[str] = set()  # questions that an older listing may still hold
        self._heard_at = 0.0  # the time of the latest event that is on the screen
        self._warned: set[str] = set()
        self._run_mode: Mode | None = None  # the running request's
        self._mode_timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> bool:
        return self.work.began is not None or bool(self.work.waiting)

    def start(self, address: str, latest: Callable[[], str] | None) -> None:
        """The first errand starts the daemon, while the user types."""
        self.address = address
        if latest:
            self.outbox.add(
                lambda: Past.of(self.client, latest()), self._resumed, holds_commands=True
            )
        elif address:
            past = partial(Past.of, self.client, address)
            self.outbox.add(past, self._resumed, self._unknown, holds_commands=True)
        caller = Caller(**self.client.caller(self.settings))
        self.outbox.add(partial(self.client.ask, routes.READ_SETTINGS, caller), self._configured)
        self.list_agents()
        self.list_models()  # for which the daemon imports their SDKs, also while the user types

    def list_agents(self) -> None:
        def listed(agents: list[AgentView]) -> None:
            self.everyone = agents
            self.display.offer_again()

        self.outbox.add(partial(self.client.agents, folder=self.client.folder, all=True), listed)

    def list_commands(self, then: Callable[[], None] = lambda: None) -> None:
        def listed(commands: list[CommandView]) -> None:
            self.commands = commands
            self.display.offer_again()
            then()

        caller = Caller(**self.client.caller(self.settings))
        self.outbox.add(partial(self.client.ask, routes.COMMANDS, caller), listed)

    def list_models(self) -> None:
        """Beside the outbox, since it may wait for a model's server."""

        async def fetch() -> None:
            caller = Caller(**self.client.caller(self.settings))
            with suppress(Failure):  # then only those in use are offered
                self.models = await abandonable(partial(self.client.ask, routes.MODELS, caller))
                self.display.offer_again()

        self._listing = self._listing or asyncio.create_task(fetch())

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        self._stop_commands()

    def note(self, text: str, style: str = "dim") -> None:
        self.work.note(text, style)
        self.flush()

    def complain(self, failure: Failure) -> None:
        self.note(str(failure), "red")

    def flush(self) -> None:
        if self.work.rows and self.choices and self.choices.reminder:
            self.choices.title = self.choices.reminder
        self.display.print(self.work.take())
        self.display.refresh()

    # Messages

    def say(self, line: str, *, steer: bool = True, **more: Any) -> None:
        """With `steer` it joins the running request, if there is one. Else it waits its turn."""
        text, files = self.pastes.expand(line)
        outputs, self._outputs = self._outputs, []
        if self.choices and not self.choices.question:
            self.choices = None
        more |= {"key": new_key(), "attachments": outputs + files}
        mode, settings = self.mode, dict(self.settings)

        def send() -> Accepted:
            now = mode or self.mode or "ask"
            joins = steer and bool(self.session)
            if joins and (self.running or len(self.outbox.errands) > 1):
                self._post_mode(now)
            if not self.session:
                more.update({"new": not self.address} | self.opening)
            return self.client.send(text, self.address, settings, steer=joins, mode=now, **more)

        def failed(failure: Failure) -> None:
            self._outputs[:0] = outputs
            self.complain(failure)
            self.display.give_back(line)

        self.outbox.add(send, self._accepted, failed, text=line)

    def stop(self) -> bool:
        """False if there is nothing to stop."""
        if self.command:
            self._stop_commands()
        elif self.running or any(errand.text for errand in self.outbox.errands):
            self.outbox.add(lambda: self.session and self.client.act("cancel", self.address))
        else:
            return False
        return True

    def resume(self, name: str) -> None:
        past = partial(Past.of, self.client, name)
        self.outbox.add(past, partial(self._resumed, typed=name), holds_commands=True)

    def begin_anew(self) -> None:
        def forget(_: None) -> None:
            self._follow(Work("", conversation=True))
            self.address = self.session = ""
            self.note("Your next message starts a new agent.")

        self.outbox.add(lambda: None, forget, holds_commands=True)

    def _accepted(self, accepted: Accepted) -> None:
        if not self.session:
            self.address, self.session = address_of(accepted.agent, self.address), accepted.session
            self._follow(Work(accepted.agent, conversation=True), accepted.seq - 1)
        for warning in accepted.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.note(warning, "yellow")

    def _configured(self, settings: dict[str, Setting]) -> None:
        self.model = self.model or settings["model.name"].value
        self.mode = self.mode or ("yes" if settings["yes"].value else "ask")

    def _unknown(self, failure: Failure) -> None:
        if failure.status != USAGE or (failure.candidates and "@" in self.address):
            self.complain(failure)
        elif failure.candidates and not self.opening.get("new"):
            options = [Choice(name, partial(self._pick, name)) for name in failure.candidates]
            options.append(Choice(f"A new agent named {self.address}", partial(self._pick, None)))
            self.choices = Choices(f"? Which agent is {self.address}?", options)

    def _pick(self, name: str | None, _: str) -> None:
        if name:
            self.resume(name)
        else:
            self.opening["new"] = True

    def _resumed(self, past: Past, typed: str | None = None) -> None:
        self.address = address_of(past.agent.name, self.address if typed is None else typed)
        self.session = past.agent.session
        self._follow(past.drawn(), past.events[-1].seq if past.events else 0)
        self._heard_at = max((agent.updated_at for agent in past.team), default=0.0)
        self.display.remember(past.said())
        if self.running:
            self._run_mode = past.agent.mode
            self.mode = self.mode or self._run_mode
        elif past.agent.mode == "plan" and past.agent.status == "done":
            self.mode = self.mode or "plan"
            self._offer_plan()

    def _follow(self, work: Work, after: int | None = None) -> None:
        self.flush()
        if self._watch:
            self._watch.close()
        self.work, self.team, self.choices, self.problem = work, [], None, ""
        self._watch, self._run_mode = None, None
        if after is not None:
            self._watch = Watch(self.client, self.session, after, self._hear, self._see)

    # What the daemon says

    def _hear(self, batch: list[Heard]) -> None:
        for heard in batch:
            if isinstance(heard, Problem):
                self.problem = heard.error
            elif isinstance(heard, Logged):
                self._logged(heard.event)
            else:
                self.work.stream(heard)
        if self.work.rows or not self.running:  # else the next frame shows it
            self.flush()

    def _logged(self, event: k.Event) -> None:
        self._heard_at = max(self._heard_at, event.at)
        own = event.agent == self.work.root
        if own and isinstance(event, k.RequestStarted):
            received = self.work.waiting.get(event.request)
            self._run_mode = mode_of(received.terms) if received and received.terms else None
            if received and received.compacts:
                self._run_mode = None
            if self.choices and not self.choices.question:
                self.choices = None
        elif own and isinstance(event, k.ModeChanged):
            self._run_mode = event.mode
        elif isinstance(event, k.QuestionAnswered):
            self._settle(f"{self.session}-{event.question}")
        self.work.feed(event)
        if own and isinstance(event, k.ResultReturned) and not self.running:
            if event.status == "done" and self._run_mode == "plan":
                self._offer_plan()
            self._run_mode = None

    def _see(self, agents: list[AgentView], questions: list[QuestionView]) -> None:
        self.team = self.work.learn(agents)
        ours = [q for q in questions if self.work.root in q.chain and q.id not in self._settled]
        # A listing can overtake the events that lead up to a question. They bring another listing.
        ours = [question for question in ours if question.at <= self._heard_at]
        asking = self.choices.question if self.choices else ""
        if asking not in [question.id for question in ours]:
            if ours:
                self._ask(ours[0], len(ours) - 1)
            elif asking:
                self.choices = None
        self.flush()

    def _ask(self, question: QuestionView, more: int) -> None:
        def answer(given: str, why: str) -> None:
            def failed(failure: Failure) -> None:
                self._settled.discard(question.id)
                self.complain(failure)
                self.display.give_back(why or (given if question.kind == "question" else ""))
                if self._watch:
                    self._watch.look_again()

            self._settle(question.id)
            self.outbox.add(partial(self.client.answer, question.id, given, why), failed=failed)

        self.work.gap()
        self.work.show(describe(question, sys.stderr, choosing=True).splitlines())
        self.flush()
        self.choices = choices.for_question(question, more, answer)

    def _settle(self, question: str) -> None:
        self._settled.add(question)
        if self.choices and self.choices.question == question:
            self.choices = None

    def _offer_plan(self) -> None:
        def carry_out(mode: Mode, _: str) -> None:
            self.mode = mode
            self.say(CARRY_OUT, steer=False)

        options = [
            Choice("Yes, and accept its edits", partial(carry_out, "edits")),
            Choice("Yes, and ask about each change", partial(carry_out, "ask")),
            Choice("Yes, with edits and commands (--yes)", partial(carry_out, "yes")),
        ]
        self.choices = Choices("? Carry out this plan? Or type what to change in it.", options)

    # Modes

    def next_mode(self) -> None:
        order = list(MODES)
        self.set_mode(order[(order.index(self.mode or "ask") + 1) % len(order)], MODE_REST_SECONDS)

    def set_mode(self, mode: Mode, rest_seconds: float = 0) -> None:
        self.mode = mode
        if self._mode_timer:
            self._mode_timer.cancel()
        order = list(MODES)
        stricter = self._run_mode and order.index(mode) < order.index(self._run_mode)
        self._mode_timer = asyncio.get_running_loop().call_later(
            0 if stricter else rest_seconds, self.outbox.add, partial(self._post_mode, mode)
        )

    def _post_mode(self, mode: Mode) -> None:
        if self.session:
            order = SetMode(agent=self.address, mode=mode, **self.client.caller())
            self.client.ask(routes.MODE, order)

    # The user's commands

    def run_for_agent(self, line: str) -> None:
        """`!COMMAND`. It is the user's own, so it runs in their shell, outside the sandbox."""
        command = self.pastes.expand(line)[0].removeprefix("!").strip()

        def keep(output: str, status: int) -> None:
            text = f"The user ran this, and it exited {status}:\n$ {command}\n{output}"
            self._outputs.append(Upload(f"$ {brief(command, 60)}", text.encode(errors="replace")))
            self.note(f"exit {status} · the agent gets this with your next message")

        words = [os.environ.get("SHELL") or "/bin/sh", "-c", command]
        self.outbox.in_turn(partial(self.run, line, words, then=keep))

    def run_orq(self, line: str, words: list[str], style: Callable[[str], str]) -> None:
        """It has no terminal, so the chat asks in its place."""

        def ask(_: str, status: int) -> None:
            if status == UNCONFIRMED and not (self.choices and self.choices.question):
                yes = Choice("Yes", lambda _: self.run_orq(line, [*words, "--yes"], style))
                no = Choice("No", lambda _: self.note("Nothing was changed."))
                self.choices = Choices(f"? Go on with {line.strip()}?", [yes, no])

        variables = {CHAT_COLUMNS: str(shutil.get_terminal_size().columns)}
        self.run(line, [*ORQ, *words], style, ask, variables)

    def run(
        self,
        line: str,
        command: Sequence[str],
        style: Callable[[str], str] = lambda _: "",
        then: Callable[[str, int], None] = lambda *_: None,
        variables: dict[str, str] | None = None,
    ) -> None:
        """It waits for those typed before it, as in a shell."""

        def show(text: str) -> None:
            lines = [row.removesuffix("\r") for row in STYLING.sub("", text).split("\n")]
            self.work.show([paint(row, style(row), sys.stderr) for row in lines])
            self.flush()

        async def work() -> None:
            try:
                then(*await shell.run(command, self.client.folder, show, variables or {}))
            except asyncio.CancelledError:
                self.note("stopped", "yellow")
            except (OSError, ValueError) as error:
                self.note(f"It did not start: {error}", "red")

        def over(_: object) -> None:
            self.command = None
            if self.typed_ahead:
                self.typed_ahead.popleft()[1]()
            self.display.refresh()

        def start() -> None:
            self.work.gap()
            self.note(line, "bold")
            self.command = asyncio.create_task(work())
            self.command.add_done_callback(over)

        if self.command:
            self.typed_ahead.append((line, start))
        else:
            start()

    def _stop_commands(self) -> None:
        if self.command:
            self.command.cancel()
        while self.typed_ahead:
            line, _ = self.typed_ahead.popleft()
            self.note(f"Not run: {line}", "yellow")

    # Above and below the input line

    def live(self, lines: int) -> list[list[Span]]:
        """What is under way, for a terminal of that many lines."""
        asking = self.choices.rows() if self.choices else []
        most = max(1, (lines - len(asking) - 8) // 2)
        rows = self.work.live(most, time.time()) + tree.team_rows(
            self.team, min(most, MAX_TEAM_ROWS)
        )
        waiting = [("queued", request.text) for request in self.work.waiting.values()]
        waiting += [("sending", errand.text) for errand in self.outbox.errands if errand.text]
        waiting += [("next", line) for line, _ in self.typed_ahead]
        for state, text in waiting[-MAX_WAITING_ROWS:]:
            rows.append([(f"{state} › ", "dim"), (brief(text), "")])
        if self.command:
            rows.append([("Your command is running. Esc stops it.", "dim")])
        if self.problem:
            rows.append([(self.problem, "yellow")])
        return rows + asking

    def status(self) -> list[Span]:
        """The mode and the figures come before the model's name, which a narrow line may cut."""
        parts: list[Span] = [(self.address or "new agent", "bold"), MODES[self.mode or "ask"]]
        if self._run_mode and self.mode and self._run_mode != self.mode:
            parts.append((f"this run: {MODES[self._run_mode][0]}", "yellow"))
        spent = Spend.total(agent.usage for agent in self.team if not agent.subagent)
        in_use = self.team[0].model if self.team and self.running else ""
        parts += [
            (text, "dim") for text in (cost(spent), self.work.context(), in_use or self.model)
        ]
        spans = [span for part in parts if part[0] for span in ((" · ", "dim"), part)]
        return spans[1:]
