"""The installed command on a real terminal: a private tmux server."""

import os
import re
import secrets
import select
import shlex
import subprocess
import time

from harness import until

from cli.chat.choices import SETTLE_SECONDS

CHATS_FOOT = re.compile(r"─…?\n.+ · .+\s*\Z")  # the rule, then the status line


class Terminal:
    def __init__(self, orq, folder):
        self.orq, self.folder = orq, folder
        self.socket = "tmux.sock"

    def tmux(self, *words, input=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)]
        return subprocess.run(
            command, cwd=self.folder, env=self.orq.env, capture_output=True, text=True, input=input
        ).stdout

    def run(self, *words, columns=100, lines=40):
        line = f"trap : INT; orq {shlex.join(words)}; echo exit $?; read never"
        place = ("-x", columns, "-y", lines, "-c", self.orq.project)
        self.close()
        self.socket = f"tmux-{secrets.token_hex(3)}.sock"
        self.tmux("new-session", "-d", *place, "sh", "-c", line)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", "-p")

    def choose(self, label):
        """Moves down the chat's choices to this one, with one arrow for each step."""

        def selected():
            rows = self.frame(label).splitlines()
            return [row for row in rows if row.startswith("❯")]

        self.frame(f"  {label}")
        time.sleep(SETTLE_SECONDS)  # they were made before they were drawn, so now an arrow counts
        while f"❯ {label}" not in "".join(before := selected()):
            self.press("Down")
            until(lambda: selected() != before)

    def has_unread_line(self):
        """Its echo is no sign of it: the live rows soon draw over that."""
        device = self.tmux("display-message", "-p", "#{pane_tty}").strip()
        with open(os.open(device, os.O_RDONLY | os.O_NOCTTY)) as tty:
            return bool(select.select([tty], [], [], 0)[0])

    def screen(self, *flags):
        """With all that has scrolled by."""
        return self.tmux("capture-pane", "-p", "-S", "-", *flags)

    def shows(self, text, times=1):
        """What comes after `text` may not be drawn yet, and the live rows may be erased."""
        return self._awaited(text, lambda screen: screen.count(text) >= times)

    def frame(self, text):
        """A screen of the chat that has `text`, and is drawn down to its status line."""
        return self._awaited(text, lambda screen: text in screen and CHATS_FOOT.search(screen))

    def _awaited(self, text, check):
        try:
            return until(lambda: check(screen := self.screen()) and screen)
        except BaseException as error:
            error.add_note(f"{text!r} is not on this screen:\n{self.screen()}")
            raise

    def close(self):
        self.tmux("kill-server")
