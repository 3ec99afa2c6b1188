"""What each key does."""

import time

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys as Key

from cli.chat import slash
from cli.chat.conversation import Conversation
from cli.errors import Failure
from cli.terminal.questions import WORDS

TWICE_SECONDS = 2


class Keys:
    def __init__(self, chat: Conversation, line: Buffer) -> None:
        self.chat, self.line = chat, line
        self._interrupted_at = -float("inf")

    def bindings(self) -> KeyBindings:
        keys, editing = KeyBindings(), has_focus(self.line)
        for names, handler in (
            (["enter"], self.enter),
            (["tab"], self.tab),
            (["s-tab"], lambda _: self.chat.next_mode()),
            (["escape"], self.escape),
            (["escape", "enter"], lambda _: self.line.newline(copy_margin=False)),
            (["down"], self.down),
            (["up"], self.up),
            (["backspace"], self.backspace),
            (["c-c"], self.interrupt),
            (["c-z"], lambda event: event.app.suspend_to_background()),
            ([Key.BracketedPaste], self.paste),
        ):
            keys.add(*names, filter=editing)(handler)
        empty = Condition(lambda: not self.line.text)
        keys.add("c-d", filter=editing & empty)(lambda _: self.chat.display.leave())
        return keys

    def enter(self, _: KeyPressEvent) -> None:
        line, choices = self.line, self.chat.choices
        if line.complete_state and line.complete_state.current_completion:
            line.complete_state = None
            if not slash.COMMAND.fullmatch(line.text):
                return
        if choices and (choice := choices.chosen):
            if choice.takes_text and not line.text.strip():
                return
            takes_line = choice.takes_text or _is_bare_answer(line.text)
            text, files = self.chat.pastes.expand(line.text) if takes_line else ("", [])
            if files:
                self.chat.note("An answer takes no attachment. Send it as a message.", "yellow")
                return
            if takes_line:
                line.reset(append_to_history=True)
            self.chat.choices = None
            choice.take(text.strip())
        elif line.document.text_before_cursor.endswith("\\"):
            line.delete_before_cursor()
            line.newline(copy_margin=False)
        elif choices and choices.question and _is_bare_answer(line.text):
            self.chat.note("Typing never answers a question. Press ↓, then Enter.", "yellow")
        else:
            self._submit(steer=True)

    def tab(self, _: KeyPressEvent) -> None:
        line = self.line
        word = line.document.get_word_before_cursor(WORD=True)
        if line.complete_state:
            line.complete_next()
        elif word.startswith("@") or slash.COMMAND.fullmatch(line.text):
            line.start_completion(select_first=True)
        elif self.chat.running and not line.text.startswith("!"):
            self._submit(steer=False)

    def escape(self, _: KeyPressEvent) -> None:
        if self.line.complete_state:
            self.line.cancel_completion()
        elif self.chat.choices and not self.chat.choices.question and not self.chat.command:
            self.chat.choices = None
        else:
            self.chat.stop()

    def down(self, _: KeyPressEvent) -> None:
        if self.chat.choices and not self.line.complete_state and self.line.document.on_last_line:
            self.chat.choices.move(1)
        else:
            self.line.auto_down()

    def up(self, _: KeyPressEvent) -> None:
        if self.chat.choices and self.chat.choices.chosen and not self.line.complete_state:
            self.chat.choices.move(-1)
        else:
            self.line.auto_up()

    def backspace(self, _: KeyPressEvent) -> None:
        marker = self.chat.pastes.marker_ending(self.line.document.text_before_cursor)
        self.line.delete_before_cursor(len(marker) or 1)

    def interrupt(self, _: KeyPressEvent) -> None:
        if self.chat.stop():
            return
        if self.line.text:
            self.line.reset(append_to_history=True)  # ↑ brings it back
        elif time.monotonic() - self._interrupted_at < TWICE_SECONDS:
            self.chat.display.leave()
        else:
            self._interrupted_at = time.monotonic()
            self.chat.note("Ctrl-C again, or Ctrl-D, leaves.")

    def paste(self, event: KeyPressEvent) -> None:
        is_command = self.line.text.startswith("!") or slash.COMMAND.fullmatch(self.line.text)
        try:
            self.line.insert_text(self.chat.pastes.paste(event.data, attach=not is_command))
        except Failure as failure:
            self.chat.complain(failure)
            self.line.insert_text(event.data)

    def _submit(self, *, steer: bool) -> None:
        text = self.line.text.rstrip()
        if not text.strip("! \n"):
            return
        self.line.reset(append_to_history=True)
        try:
            if command := slash.COMMAND.fullmatch(text):
                slash.obey(self.chat, command[1], command[2] or "")
            elif text.startswith("!"):
                self.chat.run_for_agent(text)
            else:
                self.chat.say(text, steer=steer)
        except Failure as failure:
            self.chat.work.gap()
            self.chat.note(text, "bold")
            self.chat.complain(failure)


def _is_bare_answer(text: str) -> bool:
    return text.strip().lower() in WORDS
