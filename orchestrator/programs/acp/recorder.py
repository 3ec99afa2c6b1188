"""Logs what a program says and does during one turn, and puts what it asks for to the rules."""

import asyncio
import re
from contextlib import suppress
from secrets import token_hex
from typing import Any

from msgspec import Raw

from events import kinds as e
from events.codec import encode
from events.values import Plan, Usage
from orchestrator.engine.engine import Work
from orchestrator.errors import Refused
from orchestrator.programs.acp.changes import Changes
from orchestrator.programs.acp.codex import Transcript
from orchestrator.programs.acp.costs.meter import Meter
from orchestrator.programs.acp.costs.opencode import Ledger
from orchestrator.programs.acp.costs.prices import unheld_budget
from orchestrator.programs.acp.costs.spending import Bill
from orchestrator.programs.acp.program import ProgramFailed
from orchestrator.programs.acp.reports import Report, at
from orchestrator.rules import limits
from orchestrator.rules.decide import Command, Inspected
from orchestrator.settings.saved import with_saved_rules
from projections.state.session import Call
from tools import pipeline
from tools.tool import Context, ToolError

MAX_SAID_CHARS = 4_000_000
MAX_TEXT_BYTES = 1_000_000
MAX_CALLS = 5000
MAX_WAITING_REQUESTS = 100
MAX_WORD_CHARS = 4000
LAST_WORD = re.compile(r"(?<!\S)\S*\Z")
UNFINISHED = "The program did not report how this call ended."


class TurnRecorder:
    def __init__(
        self, work: Work, context: Context, changes: Changes, meter: Meter, bill: Bill
    ) -> None:
        self._meter, self._bill, self._billed = meter, bill, Usage()
        self._billed_calls = 0
        self.transcript: Transcript | None = None
        self.ledger: Ledger | None = None
        self._found_out: set[str] = set()  # the calls that were logged from it
        self._unshown = ""  # the word being written, which may be the start of a secret
        self.denied = False  # the last thing that it asked for
        self._work, self._context, self._name = work, context, work.agent.name
        self._request, self._changes = work.agent.queue[0], changes
        self._words: list[str] = []
        self._said = self._opened = self._waiting = 0
        self._reports: dict[str, Report] = {}
        self._calls: dict[str, Call] = {}  # by the program's id
        self._refused: set[str] = set()  # calls that never got as far as the rules
        self._one_question = asyncio.Lock()
        self._using_tools = False  # in its latest model call, so another will follow
        self._over = False

    def update(self, update: Any) -> None:
        if self.ledger and self._meter.between_calls:
            for counts in self.ledger.read():
                self._meter.settled(counts)
        match at(update, str, "sessionUpdate"):
            case "agent_message_chunk":
                self._hear(at(update, str, "content", "text") or "")
            case "tool_call" | "tool_call_update":
                if at(update, str, "toolCallId") not in self._found_out:
                    self._follow(self._completed(update))
            case "agent_thought_chunk":
                self._meter.wrote(len(at(update, str, "content", "text") or ""))
            case "usage_update":
                self._find_out()
                self._meter.reported(update)
                self._charge()
        if self._meter.calls > self._billed_calls:
            self._charge()

    def claude_said(self, message: Any) -> None:
        self._meter.claude_said(message)
        self._charge()

    def refund(self) -> None:
        """The turn has ended, and its whole cost takes the place of what was billed on the way."""
        if self._billed != Usage():
            taken_back = e.ProgramReported("spent", "", Usage() - self._billed, agent=self._name)
            self._work.engine.submit(self._work.session, taken_back, sync=False)

    async def permit(self, tool_call: Any) -> bool:
        id, report = self._note(tool_call or {})
        if report.is_team_tool(self._work.agent.profile.prompt.tools):
            return True  # the call itself comes through the whole pipeline
        if self._waiting >= MAX_WAITING_REQUESTS:
            raise ProgramFailed(f"asked for over {MAX_WAITING_REQUESTS} permissions at once")
        asked = Report()  # later updates must not change what is decided on
        asked.add(report.fields)
        self._waiting += 1
        try:
            async with self._one_question:
                return await self._decide(id, asked)
        finally:
            self._waiting -= 1

    def last_words(self) -> str:
        self._show(self._unshown)
        words, self._words, self._unshown = "".join(self._words), [], ""
        return pipeline.fit(words, self._context.secrets, MAX_TEXT_BYTES).strip()

    def say(self) -> None:
        if words := self.last_words():
            self._submit(e.ProgramReported("said", words, agent=self._name))

    def close(self) -> None:
        with suppress(ProgramFailed):  # it has made all the calls that it may
            self._find_out()
        for id, report in list(self._reports.items()):
            if not report.over and (id in self._calls or report.fields.get("rawInput")):
                self._finish(id, UNFINISHED, error=True)
        self._over = True

    def _read_transcript(self, transcript: Transcript) -> None:
        transcript.read()
        for id, counts in transcript.counts.items():
            self._meter.counted(id, counts)
        transcript.counts.clear()

    def _completed(self, update: dict[str, Any]) -> dict[str, Any]:
        """With its command line, if the program left that out."""
        if not self.transcript:
            return update
        self._read_transcript(self.transcript)
        line = self.transcript.commands.get(at(update, str, "toolCallId") or "")
        if line and update.get("kind") in ("read", "search") and not update.get("rawInput"):
            return update | {"rawInput": {"command": line}}
        return update

    def _find_out(self) -> None:
        """Logs the failed commands that the program did not report."""
        if not self.transcript:
            return
        self._read_transcript(self.transcript)
        if self.transcript.ran_script and not self._request.commands_partial:
            self._submit(e.ProgramReported("partial", "", agent=self._name))
        while self.transcript.failures:
            update = self.transcript.failures.pop(0)
            if update["toolCallId"] not in self._reports:
                self._found_out.add(update["toolCallId"])
                self._follow(update)

    def _hear(self, text: str) -> None:
        self._said += len(text)
        if self._said > MAX_SAID_CHARS:
            raise ProgramFailed(f"said over {MAX_SAID_CHARS:,} characters in one turn")
        self._words.append(text)
        self._using_tools = False
        self._meter.wrote(len(text))
        text = self._unshown + text
        last = LAST_WORD.search(text, max(len(text) - MAX_WORD_CHARS, 0))
        self._unshown = last[0] if last else ""
        self._show(text.removesuffix(self._unshown))

    def _show(self, text: str) -> None:
        if text:
            shown = pipeline.fit(text, self._context.secrets, MAX_TEXT_BYTES)
            self._work.engine.feed.delta(self._work.session, self._name, shown)

    def _charge(self) -> None:
        """Logged as it grows, so that a cancel or a crash finds it billed.

        A program that is over a limit is stopped once it goes on, so a last answer is not lost.
        """
        origin, usage = self._request.origin, self._bill.so_far(self._meter)
        was_over = bool(limits.shared_limit(origin))
        is_new_call, self._billed_calls = self._meter.calls > self._billed_calls, self._meter.calls
        if is_new_call:
            self._using_tools = False
        if usage != self._billed and not self._over:
            self._submit(e.ProgramReported("spent", "", usage - self._billed, agent=self._name))
            self._billed = usage
        if origin.terms.budget_set and usage.unpriced_tokens:
            why = pipeline.fit(unheld_budget(self._meter.model), self._context.secrets, 1000)
            self._submit(e.ModelFailed("final", why, agent=self._name))
        elif (was_over and is_new_call) or self._using_tools:
            self._hold_to_limits()

    def _hold_to_limits(self) -> None:
        origin = self._request.origin
        if why := limits.shared_limit(origin):
            self._submit(e.RequestStopped(origin.id, "limit", why, agent=origin.agent))

    def _note(self, update: dict[str, Any]) -> tuple[str, Report]:
        id = at(update, str, "toolCallId") or ""
        is_update = update.get("sessionUpdate") == "tool_call_update"
        if id not in self._reports or (self._reports[id].over and not is_update):  # ids may recur
            self._count()
            self.say()
            self._reports[id] = Report()
            self._calls.pop(id, None)
            self._meter.wrote(len(str(update.get("rawInput", ""))))
            self._charge()
            self._using_tools = True
            self._hold_to_limits()
        self._reports[id].add(update)
        return id, self._reports[id]

    def _count(self) -> None:
        self._opened += 1
        if self._opened > 2 * MAX_CALLS:  # once as it is reported, once as it is logged
            raise ProgramFailed(f"made over {MAX_CALLS:,} calls in one turn")

    def _follow(self, update: dict[str, Any]) -> None:
        id, report = self._note(update)
        status = at(update, str, "status")
        if report.over:
            return
        if status in ("completed", "failed"):
            failed = status == "failed" or bool(report.exit)
            self._finish(id, report.output(self._context), failed)
        elif status == "in_progress" and id not in self._calls:
            self._open(id, report)

    def _open(self, id: str, report: Report) -> Call | None:
        agent = self._work.agent
        if report.is_team_tool(agent.profile.prompt.tools):
            return None
        self._count()
        (name, arguments), own = report.call(self._context), f"own-{token_hex(6)}"
        self._submit(e.CallRelayed(own, name, Raw(encode(arguments)), "own", agent=self._name))
        if call := agent.calls.get(own):
            self._calls[id] = call
        return call

    def _finish(self, id: str, text: str, error: bool) -> None:
        report = self._reports[id]
        call = self._calls.get(id) or self._open(id, report)
        self._reports[id] = Report(over=True)  # its fields may be large
        self._meter.read(text)
        denied = call and (call.denied or call.id in self._refused)
        if call and not denied:
            edited = report.edited(self._context)
            self._changes.edited.update(edited or ())
            self._changes.anywhere |= edited is None
        if call and not call.result:
            if call.stage == "new":  # a plan with no needs is logged as not asked for
                self._submit(Inspected(self._name, call.id, Plan()))
            self._submit(e.ToolReturned(call.id, text, error, exit=report.exit, agent=self._name))

    async def _decide(self, id: str, report: Report) -> bool:
        engine, session = self._work.engine, self._work.session
        if not (call := self._call_to_decide(id, report)):
            return False
        try:
            plan = await asyncio.to_thread(report.plan, self._context)
            plan = pipeline.fit_plan(plan, self._context.secrets)
            plan = await with_saved_rules(self._work.engine.home, self._work.session.project, plan)
            self._submit(Inspected(self._name, call.id, plan))
            await engine.feed.until(session, lambda: call.stage not in ("new", "asking"))
            await engine.log.flushed()
        except (ToolError, ValueError) as error:
            self._refused.add(call.id)
            why = pipeline.fit(f"Error (permission): {error}", self._context.secrets, 1000)
            self._submit(e.ToolReturned(call.id, why, True, agent=self._name))
        except asyncio.CancelledError:
            why = "Error: the program withdrew its question."
            self._submit(e.ToolReturned(call.id, why, True, agent=self._name))
            raise
        self.denied = call.stage != "running"
        if call.denied and call.user_said and call.result:  # ACP's "no" carries no words
            self._submit(e.NoteAdded(call.result.text, steer=True, agent=self._name))
        return not self.denied

    def _call_to_decide(self, id: str, report: Report) -> Call | None:
        """A program may ask twice about one call, or for other than it first announced."""
        call, (name, arguments) = self._calls.get(id), report.call(self._context)
        if call and not call.result:
            if (call.stage, call.name, call.input) == ("new", name, encode(arguments)):
                return call
            self._submit(e.ToolReturned(call.id, "It goes on in the next call.", agent=self._name))
        return self._open(id, report)

    def _submit(self, command: Command) -> None:
        """The request may have ended, or the call, while the program was still talking."""
        if not self._over and self._work.agent.request is self._request:
            with suppress(Refused):
                self._work.engine.submit(self._work.session, command, sync=False)
