"""The chat's terminal. Only the last few rows are ever redrawn; all above is ordinary output."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import cast

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter, ThreadedCompleter
from prompt_toolkit.data_structures import Size
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.layout import Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from cli.chat.completion import Offers, may_complete, names_a_file
from cli.chat.conversation import Conversation
from cli.chat.keys import Keys
from cli.terminal.output import has_colour, say
from cli.terminal.width import ERASE_DOWN, Span, fit, rewrapped, width

FRAME_SECONDS = 0.1
ESCAPE_SECONDS = 0.05  # a longer wait after Esc means that key alone
ROWS_AT_ONCE = 2000  # then keys get their turn
MAX_INPUT_ROWS = 10
MAX_OFFER_ROWS = 8
FAREWELL_SECONDS = 30
PROMPT = "› "
COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")
STYLES = {"bold": "bold", "dim": "dim"} | {name: f"ansi{name}" for name in COLOURS}
# A terminal that knows these shows all between them at once.
HOLD, RELEASE = "\x1b[?2026h", "\x1b[?2026l"


class _Output(Vt100_Output):
    frame_size: Size | None = None  # a resize halfway through a frame would leave its old rows

    def get_size(self) -> Size:
        return self.frame_size or super().get_size()

    def erase_down(self) -> None:
        self.write_raw(ERASE_DOWN)


class Screen:
    def __init__(self, chat: Conversation) -> None:
        self.chat = chat
        chat.display = self
        self._unprinted: deque[str] = deque()
        self._printing = self._holding = False
        self._drawn: list[int] = []  # the widths of the rows above the cursor
        self._history = InMemoryHistory()
        self._offering = Offers(chat)
        self._output = cast(_Output, _Output.from_pty(sys.stderr))
        # Asking where the cursor is would make every print wait for the terminal's reply.
        self._output.enable_cpr = False
        self.line = Buffer(
            history=self._history,
            completer=DynamicCompleter(self._completer),
            complete_while_typing=Condition(lambda: may_complete(self.line.document)),
            on_text_changed=self._typed,
        )
        self.app: Application[None] = Application(
            self._layout(),
            Style.from_dict(STYLES if has_colour(sys.stderr) else {}),
            include_default_pygments_style=False,
            key_bindings=Keys(chat, self.line).bindings(),
            erase_when_done=True,
            max_render_postpone_time=None,
            before_render=self._begin_frame,
            after_render=self._end_frame,
            output=self._output,
        )
        self.app.ttimeoutlen = self.app.timeoutlen = ESCAPE_SECONDS

    async def run(self, start: Callable[[], None]) -> None:
        def begin() -> None:
            self.app.create_background_task(self._animate())
            start()

        with suppress(EOFError):  # the terminal was closed
            await self.app.run_async(pre_run=begin)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.chat.outbox.drained(), FAREWELL_SECONDS)
        self.chat.close()
        print("".join(f"{row}\n" for row in self._unprinted), end="", file=sys.stderr)
        for text in (*(errand.text for errand in self.chat.outbox.errands), self.line.text):
            if text.strip():
                say(f"Not sent: {self.chat.pastes.expand(text)[0]}", "yellow")

    def print(self, rows: list[str]) -> None:
        self._unprinted += rows
        if self._unprinted and not self._printing:
            self._printing = True
            asyncio.get_running_loop().call_soon(self._print_some)

    def refresh(self) -> None:
        self.app.invalidate()

    def give_back(self, line: str) -> None:
        """Before whatever has been typed since."""
        text = "\n".join(filter(None, (line, self.line.text)))
        self.line.document = Document(text)
        self.offer_again()

    def offer_again(self) -> None:
        """For a command's list that came late. One that is being chosen from stays."""
        state = self.line.complete_state
        choosing = state and state.current_completion
        is_command = self.line.text.startswith("/") and not names_a_file(self.line.document)
        if is_command and self.app.is_running and not choosing:
            self.line.complete_state = None
            self.line.start_completion()

    def remember(self, lines: list[str]) -> None:
        for line in lines:
            self._history.append_string(line)
        self.line.reset(self.line.document)  # it reads the history again

    def leave(self) -> None:
        if not self.app.is_done:
            self.app.exit()

    def _print_some(self) -> None:
        self._printing = False
        if not self.app.is_running or self.app.is_done:
            return
        count = min(ROWS_AT_ONCE, len(self._unprinted))
        text = "".join([f"{self._unprinted.popleft()}\r\n" for _ in range(count)])
        output = self.app.output
        output.write_raw(HOLD)
        self._holding = True
        self._mind_width()
        self.app.renderer.erase()
        self._drawn = []
        output.enable_bracketed_paste()  # erasing turns it off, and a paste would then send lines
        output.write_raw(text)
        output.flush()
        self.app.invalidate()
        self.print([])

    def _completer(self) -> Completer:
        """Commands take no thread: a list that came while it ran would never be offered."""
        if names_a_file(self.line.document):
            return ThreadedCompleter(self._offering)
        return self._offering

    def _begin_frame(self, _: object) -> None:
        self._output.frame_size = self._output.get_size()
        self._mind_width()

    def _mind_width(self) -> None:
        """prompt_toolkit erases as many rows as it drew, however they have wrapped since."""
        output = self.app.output
        if extra := rewrapped(self._drawn, output.get_size().columns):
            self.app.renderer.erase()
            output.cursor_up(extra)
            output.erase_down()
            self._drawn = []

    def _end_frame(self, _: object) -> None:
        self._output.frame_size = None
        if self._holding:
            self._holding = False
            self.app.output.write_raw(RELEASE)
            self.app.output.flush()

    def _typed(self, line: Buffer) -> None:
        if self.chat.choices:
            self.chat.choices.typed()
        if line.text in ("/r", "/l"):  # in time for the lists of /resume and /look
            self.chat.list_agents()
        elif line.text == "/":
            self.chat.list_commands()
        elif line.text == "/m":
            self.chat.list_models()

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if self.chat.running:
                self.app.invalidate()

    def _layout(self) -> Layout:
        search = SearchToolbar(backward_search_prompt="search: ")
        line = Window(
            BufferControl(self.line, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=MAX_INPUT_ROWS),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda row, part: [("class:cyan", "  " if row or part else PROMPT)],
        )
        return Layout(
            HSplit([self._rows(self._above), line, search, self._rows(self._below)]), line
        )

    def _rows(self, rows: Callable[[], Iterable[list[Span]]]) -> Window:
        def fragments() -> StyleAndTextTuples:
            made: StyleAndTextTuples = []
            for row in rows():
                made += [(f"class:{style}" if style else "", text) for text, style in row]
                made.append(("", "\n"))
            return made[:-1]

        return Window(FormattedTextControl(fragments), dont_extend_height=True)

    def _above(self) -> list[list[Span]]:
        size = self.app.output.get_size()
        rows = [
            fit(row, size.columns - 1) for row in ([], *self.chat.live(size.rows), self._rule())
        ]
        self._drawn = [sum(width(text) for text, _ in row) for row in rows]
        self._drawn += self._input_widths(size.columns)
        return rows

    def _input_widths(self, columns: int) -> list[int]:
        """Of the input line's rows, as far as the cursor."""
        room, widths = max(1, columns - len(PROMPT)), list[int]()
        for line in self.line.document.text_before_cursor.rsplit("\n", MAX_INPUT_ROWS):
            full, rest = divmod(width(line[: room * MAX_INPUT_ROWS]), room)
            widths += [*[columns] * full, len(PROMPT) + rest]
        # One that scrolls shows rows that are not known here, and erasing too many loses output.
        return widths if len(widths) < MAX_INPUT_ROWS else []

    def _rule(self) -> list[Span]:
        """Short, since a terminal that is narrowed would wrap a full one and leave its pieces."""
        return [("─" * 24, "dim")]

    def _below(self) -> list[list[Span]]:
        room = self.app.output.get_size().columns - 1
        return [fit(row, room) for row in (self._rule(), *(self._offers() or [self.chat.status()]))]

    def _offers(self) -> list[list[Span]]:
        state = self.line.complete_state
        if not state:
            return []
        first = max(0, (state.complete_index or 0) - MAX_OFFER_ROWS + 1)
        offers = state.completions[first : first + MAX_OFFER_ROWS]
        size = max((width(offer.display_text) for offer in offers), default=0)
        rows = []
        for offer in offers:
            name, chosen = offer.display_text, offer is state.current_completion
            lead = (f"❯ {name}", "cyan") if chosen else (f"  {name}", "")
            rows.append([lead, (" " * (size - width(name) + 2) + offer.display_meta_text, "dim")])
        return rows
