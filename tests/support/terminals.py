"""The installed command on a real terminal: a private tmux server."""

import os
import secrets
import select
import shlex
import subprocess

from harness import until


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
        """Moves down the chat's choices to this one."""
        self.shows(f"  {label}")
        while f"❯ {label}" not in (before := self.screen()):
            self.press("Down")
            self._changes(before)

    def _changes(self, before):
        chosen = [line for line in before.splitlines() if line.startswith("❯")]
        for _ in range(30):  # an arrow that comes too soon does nothing
            if chosen != [line for line in self.screen().splitlines() if line.startswith("❯")]:
                return

    def has_unread_line(self):
        """Its echo is no sign of it: the live rows soon draw over that."""
        device = self.tmux("display-message", "-p", "#{pane_tty}").strip()
        with open(os.open(device, os.O_RDONLY | os.O_NOCTTY)) as tty:
            return bool(select.select([tty], [], [], 0)[0])

    def screen(self, *flags):
        """With all that has scrolled by."""
        return self.tmux("capture-pane", "-p", "-S", "-", *flags)

    def shows(self, text, times=1):
        try:
            return until(lambda: (screen := self.screen()).count(text) >= times and screen)
        except BaseException as error:
            error.add_note(f"{text!r} is not on this screen:\n{self.screen()}")
            raise

    def close(self):
        self.tmux("kill-server")
