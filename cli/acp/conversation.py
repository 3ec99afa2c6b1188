"""One agent and the editor that shows it. A prompt is open until the agent's request is over."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import acp
from acp import RequestError
from acp import schema as s

from cli.acp import calls, pickers
from cli.acp.updates import Update, Updates
from cli.client.api import Client, new_key
from cli.client.stream import Feed, Heard, Logged, Stream
from cli.client.threads import abandonable
from cli.errors import Failure
from events import kinds as k
from projections.state.calls import question_text
from projections.wire import routes
from projections.wire.api import AgentView, Caller, Delta, QuestionView, SetMode, Spend, Upload
from projections.wire.queries import LatestEventsQuery

Stop = Literal["end_turn", "max_turn_requests", "cancelled"]
IDLE_SECONDS = 5.0
CANCEL_SECONDS = 10.0  # to wait for the last updates
AFTER_ANSWER_SECONDS = 0.1  # editors drop updates for a session that they do not know yet


class Conversation:
    def __init__(
        self,
        editor: acp.Client,
        id: str,
        name: str,
        client: Client,
        settings: dict[str, Any],
        choices: pickers.Choices,
    ) -> None:
        self.editor, self.id, self.name = editor, id, name
        self.client, self.settings, self.choices = client, settings, choices
        self.updates = Updates(name)
        self.session = ""  # orq's own id, once there is one
        self._results: dict[int, k.ResultReturned] = {}
        self._seq = 0  # of the last event that was drawn
        self._shown_after = 0  # a `seq`: the editor has those up to it already
        self._asks_after = 0  # a `seq`: no question is put until the past is drawn
        self._asking: dict[str, asyncio.Task[None]] = {}  # by question
        self._open_question: QuestionView | None = None  # the agent's own: a message answers it
        self._warned: set[str] = set()
        self._request = 0  # the latest that the editor sent or loaded
        self._cancelled = False
        self._listing = asyncio.Lock()  # an older list of questions must not overtake a newer
        self._sending = asyncio.Lock()
        self._changed = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._spawn(self._offer_commands())

    async def resume(self, agent: AgentView, replay: bool) -> None:
        query = LatestEventsQuery(session=agent.session, last=1)
        [last] = await abandonable(partial(self.client.ask, routes.LATEST_EVENTS, query))
        self.session, self._asks_after = agent.session, last.seq
        self._shown_after = 0 if replay else last.seq
        if agent.status is None or agent.mode == "plan":  # leaving must not loosen a plan
            self.choices.mode = agent.mode
        self._request = agent.request or 0
        await self._listen()
        await self._until(lambda: self._seq >= last.seq)
        self.updates.missed_words = self.updates.missed_words or agent.status is None

    async def prompt(self, text: str, uploads: list[Upload]) -> Stop:
        self._cancelled = False
        self.updates.user_spoke()
        if not self._open_question:  # those that the editor dropped are put again
            self._asking = {id: task for id, task in self._asking.items() if not task.done()}
        try:
            async with self._sending:
                await abandonable(self.client.status)  # starts the daemon
                await self._listen()
                request = self._request = await self._deliver(text, uploads)
            await self._ask_open()
            await self._until(
                lambda: request in self._results or self._open_question or self._cancelled
            )
        except Failure:
            if not self._cancelled:
                raise
            return "cancelled"
        if self._cancelled:
            with suppress(TimeoutError, Failure):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self._until(lambda: request in self._results)
            return "cancelled"
        await self._show_usage()
        return _stop(self._results.get(request))

    async def cancel(self) -> None:
        self._cancelled, self._open_question = True, None
        self._changed.set()
        async with self._sending:  # a message on its way is cancelled too
            if self._request:
                await abandonable(partial(self.client.act, "cancel", self.name, self._request))

    async def choose(self, picker: str, value: object) -> None:
        self.choices.set(picker, value)
        if picker == "model":
            self.settings["model.name"] = self.choices.model
            return
        async with self._sending:
            if self.session:
                order = SetMode(agent=self.name, mode=self.choices.mode, **self.client.caller())
                await abandonable(partial(self.client.ask, routes.MODE, order))
        mode = s.CurrentModeUpdate(
            session_update="current_mode_update", current_mode_id=self.choices.mode
        )
        await self._show([mode])

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._changed.set()

    async def _deliver(self, text: str, uploads: list[Upload]) -> int:
        """Returns the request to wait for. One that is running takes the message as steering."""
        question, self._open_question = self._open_question, None
        if question and not uploads:
            self.updates.own_answers.add(question.id)
            await abandonable(partial(self.client.answer, question.id, text))
            return question.request
        key = new_key()
        self.updates.own_keys.add(key)
        more: dict[str, Any] = {"key": key, "attachments": uploads, "mode": self.choices.mode}
        more |= {"new": not self.session, "steer": bool(self.session)}
        more["compact"] = text.split()[:1] == ["/compact"]
        sent = await abandonable(partial(self.client.send, text, self.name, self.settings, **more))
        if question:  # an answer holds no attachment
            self.updates.own_answers.add(question.id)
            await abandonable(partial(self.client.answer, question.id, text))
        self.session = sent.session
        await self._warn(sent.warnings)
        return sent.request

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._listener and self._listener.done():
                if not self._listener.cancelled():
                    self._listener.result()
                raise Failure(f"{self.name} goes on, but is no longer followed here.")
            self._changed.clear()
            await self._changed.wait()

    # What the daemon says

    async def _listen(self) -> None:
        """Returns once it hears, so that no word of the next reply is missed."""
        if self._listener and not self._listener.done():
            return
        loop, linked = asyncio.get_running_loop(), asyncio.Event()

        def on_link(up: bool) -> None:
            loop.call_soon_threadsafe(self._linked, up, linked)

        def stream() -> Stream:
            if self.session:
                return Stream(
                    self.client, self._seq, on_link=on_link, session=self.session, deltas=True
                )
            return Stream(self.client, on_link=on_link, folder=self.client.folder, deltas=True)

        self._listener = self._spawn(self._hear(Feed(await abandonable(stream))))
        self._listener.add_done_callback(lambda _: self._changed.set())
        await self._until(linked.is_set)

    def _linked(self, up: bool, linked: asyncio.Event) -> None:
        if up:
            linked.set()
            self._changed.set()
        else:
            self.updates.missed_words = True

    async def _hear(self, feed: Feed) -> None:
        with feed:
            while True:
                for heard in await abandonable(partial(feed.take, IDLE_SECONDS)):
                    await self._take(heard)
                self._changed.set()

    async def _take(self, heard: Heard) -> None:
        if isinstance(heard, Delta):
            if heard.session == self.session:
                await self._show(self.updates.streamed(heard))
            return
        if not isinstance(heard, Logged):
            await self._show([self.updates.note(heard.error)] if heard.error else [])
            return
        event = heard.event
        if isinstance(event, k.AgentOpened) and event.agent == self.name:
            self.session = heard.session
        if heard.session != self.session:
            return
        updates = list(self.updates.logged(event, self.session))
        if event.seq > self._shown_after:
            await self._show(updates)
        if isinstance(event, k.ResultReturned) and event.agent == self.name:
            self._results[event.request] = event
        may_differ = isinstance(event, k.QuestionAsked) or self._asking or self._open_question
        if event.seq == self._asks_after or (event.seq > self._asks_after and may_differ):
            await self._ask_open()
        self._seq = event.seq

    # Questions

    async def _ask_open(self) -> None:
        """Puts those that are new, and withdraws those that were answered somewhere else."""
        async with self._listing:
            questions = await abandonable(partial(self.client.questions, session=self.session))
        ids = {question.id for question in questions}
        for id in self._asking.keys() - ids:
            self._asking.pop(id).cancel()
        if self._open_question and self._open_question.id not in ids:
            self._open_question = None
        for question in questions:
            call = self.updates.asking(question)
            if call and question.id not in self._asking:
                self._asking[question.id] = self._spawn(self._ask(question, call))

    async def _ask(self, question: QuestionView, call: s.ToolCallUpdate) -> None:
        if question.kind == "question":
            text = question_text(question.text, question.options)
            await self._show([self.updates.note(text)])
            self._open_question = question
            self._changed.set()
            return
        try:
            reply = await self.editor.request_permission(
                session_id=self.id, tool_call=call, options=calls.answers(question)
            )
            if isinstance(reply.outcome, s.AllowedOutcome):
                await abandonable(partial(self.client.answer, question.id, reply.outcome.option_id))
                return
        except (RequestError, Failure, ValueError) as error:
            await self._warn([str(error)])
        if not self._cancelled:  # an editor that closes may drop its questions
            await self._warn([f"This still waits for your answer: `orq answer {question.id}`"])

    # To the editor

    async def _show(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self.editor.session_update(session_id=self.id, update=update)

    async def _warn(self, warnings: list[str]) -> None:
        new = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(new)
        await self._show(map(self.updates.note, new))

    async def _show_usage(self) -> None:
        team = await abandonable(partial(self.client.agents, session=self.session, all=True))
        root = next(agent for agent in team if agent.name == self.name)
        spent = Spend.total(agent.usage for agent in team)
        cost = None if spent.unpriced_tokens else s.Cost(amount=spent.dollars, currency="USD")
        usage = s.UsageUpdate(
            session_update="usage_update", used=root.context_tokens, size=root.window, cost=cost
        )
        title = s.SessionInfoUpdate(session_update="session_info_update", title=root.title)
        await self._show([usage, title])

    async def _offer_commands(self) -> None:
        await asyncio.sleep(AFTER_ANSWER_SECONDS)
        offered = [("compact", "Summarise the conversation.", "what to keep")]
        with suppress(Failure):  # the first message says what is wrong
            caller = Caller(**self.client.caller(self.settings))
            found = await abandonable(partial(self.client.ask, routes.COMMANDS, caller))
            offered += [(one.name, one.description, one.hint) for one in found]
        commands = [
            s.AvailableCommand.model_validate(
                {"name": name, "description": about, "input": {"hint": hint or "arguments"}}
            )
            for name, about, hint in offered
        ]
        update = s.AvailableCommandsUpdate(
            session_update="available_commands_update", available_commands=commands
        )
        await self._show([update])

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _stop(result: k.ResultReturned | None) -> Stop:
    """With no result, the agent has asked the user a question."""
    match result and result.status:
        case "cancelled":
            return "cancelled"
        case "limit":
            return "max_turn_requests"
        case "failed" if result:
            raise Failure(result.text)
    return "end_turn"
