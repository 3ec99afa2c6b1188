"""The installed command on a real terminal: a private tmux server."""

import os
import select
import shlex
import subprocess

import pytest
from harness import call, held, needs, until


class Terminal:
    def __init__(self, orq, folder):
        self.orq, self.folder = orq, folder

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *words]
        return subprocess.run(
            command, cwd=self.folder, env=self.orq.env, capture_output=True, text=True
        ).stdout

    def run(self, *words):
        line = f"trap : INT; orq {shlex.join(words)}; echo exit $?; read never"
        place = ("-x", "100", "-y", "40", "-c", str(self.orq.project))
        self.tmux("new-session", "-d", *place, "sh", "-c", line)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def has_unread_line(self):
        """Its echo is no sign of it: the live tree soon draws over that."""
        device = self.tmux("display-message", "-p", "#{pane_tty}").strip()
        with open(os.open(device, os.O_RDONLY | os.O_NOCTTY)) as tty:
            return bool(select.select([tty], [], [], 0)[0])

    def shows(self, text):
        return until(lambda: text in (screen := self.tmux("capture-pane", "-p")) and screen)


@pytest.fixture
def terminal(orq, tmp_path):
    needs("tmux")
    yield (terminal := Terminal(orq, tmp_path))
    terminal.tmux("kill-server")


def test_a_terminal_gets_a_live_tree_then_markdown_with_nothing_dropped(orq, model, terminal):
    answer = "**Done**: Vec<String> [/x] a\x1b[2Jb"
    model.on("go", call("abrir", colegas=[{"nombre": "Bruno", "tarea": "look"}]), "waiting", answer)
    model.on("look", slow := held("seen"))
    terminal.run("send", "Ana", "go")
    terminal.shows("└─ Bruno")
    slow.release()
    screen = terminal.shows("exit 0")
    assert screen.count(r"Done: Vec<String> [/x] a\x1b[2Jb") == 1
    assert "└─" not in screen


def test_questions_are_asked_in_place_and_only_a_deliberate_answer_counts(orq, model, terminal):
    writes = [call("escribir", ruta=name, contenido=f"in {name}\n") for name in "abc"]
    model.on("go", slow := held(writes[0]), *writes[1:], "end")
    terminal.run("send", "Ana", "go")
    terminal.shows("thinking")
    terminal.press("y", "Enter")  # before there is a question
    until(terminal.has_unread_line)
    slow.release()
    terminal.shows("[n]o")
    terminal.press("a different file", "Enter")
    until(lambda: terminal.shows("[n]o").count("[n]o") == 2)
    terminal.press("n not that one", "Enter", "y", "Enter")
    terminal.shows("+in b")
    orq.answer("no")
    terminal.shows("Settled elsewhere")
    until(lambda: "[n]o" in terminal.shows("+in c").partition("+in c")[2])
    terminal.press("y", "Enter")
    terminal.shows("exit 0")
    assert [path.name for path in orq.project.glob("?")] == ["c"]
    assert "not that one" in model.asked("go")[1].results[0]


def test_chat_asks_which_agent_and_goes_on_after_ctrl_c(orq, model, terminal):
    model.on("hi", "hello there")
    model.on("slow", slow := held("late"))
    orq.send("hi", "Bruno")
    terminal.run("chat", "Brun")
    terminal.shows("Brun ›")
    terminal.press("slow", "Enter")
    terminal.shows("Number")
    terminal.press("1", "Enter")
    terminal.shows("thinking")
    slow.reached()
    terminal.press("C-c")
    terminal.shows("Bruno ›")
    terminal.press("hi", "Enter")
    until(lambda: "Bruno ›" in terminal.shows("hello there").partition("hello there")[2])
    terminal.press("C-d")
    terminal.shows("exit 0")
    statuses = [event["status"] for event in orq.events(orq.agents()["Bruno"], "result_returned")]
    assert statuses == ["done", "cancelled", "done"]
