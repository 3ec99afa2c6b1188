"""The chat on a pseudo-terminal: its first task, a key's echo, and drawing a huge answer."""

import fcntl
import os
import pty
import select
import statistics
import struct
import termios
import time
from contextlib import closing, contextmanager

from rig import Figure, ModelServer, call, require, scripted, until, user

STREAMS = 20
KEYS = 200
TYPING_SECONDS = 2
SECTION = """## A heading about `shop/__init__.py`

A paragraph with **bold words**, a [link](https://example.com/a) and 漢字, long enough that it has to be wrapped at any ordinary width of a terminal, twice over on a narrow one.

- an item with `code`
- another *one*

| file | change |
| --- | --- |
| `shop/cart.py` | rounds the total |

```python
def total(cents):
    return sum(cents)
```

"""  # noqa: E501


@contextmanager
def on_terminal(orq, *words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 120, 0, 0))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = orq.spawn(*words, env={"TERM": "xterm-256color"}, **pipes)
    try:
        yield ours
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def read_until(terminal, text, seconds=120):
    """Whether it came."""
    deadline, tail = time.monotonic() + seconds, b""
    while select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
        tail = tail[-100:] + os.read(terminal, 2**16)
        if text.encode() in tail:
            return True
    return False


def first_task():
    def after_enter(orq, model):
        with on_terminal(orq, "chat") as terminal:
            require(read_until(terminal, "new agent"), "the chat to open")
            os.write(terminal, b"hello")
            read_until(terminal, "never", TYPING_SECONDS)
            asked, began = len(model.requests), time.monotonic()
            os.write(terminal, b"\r")
            until(lambda: len(model.requests) > asked)
            return (model.requests[asked].at - began) * 1000

    with scripted() as (orq, model):
        cold, warm = [], []
        for _ in range(5):
            orq.daemon.stop()
            cold.append(after_enter(orq, model))
            warm.append(after_enter(orq, model))
    measure = f"`orq chat` with no daemon: from Enter, after {TYPING_SECONDS} s, to the request"
    detail = f"{statistics.median(warm):.0f} ms with the daemon running"
    yield Figure(measure, statistics.median(cold), "ms", "≤ 100", detail)


def keys():
    def working(request):
        return [
            "word " * 400,
            call("escribir", ruta=f"{request.agent}-{request.turn}", contenido="x"),
        ]

    with closing(ModelServer()) as model, user(model) as orq:
        model.pace, model.strict = 0.02, False
        team = [{"nombre": f"Member{n}", "tarea": "write"} for n in range(STREAMS)]
        model.on("go", call("abrir", colegas=team), "word " * 5000)
        model.on("write", working)
        with on_terminal(orq, "chat", "--yes", "--budget", "1000") as terminal:
            read_until(terminal, "new agent")
            os.write(terminal, b"go\r")
            until(lambda: read_until(terminal, "never", 0.1) or model.in_flight >= STREAMS)
            waits = []
            for number in range(KEYS):
                key, began = chr(0x4E00 + number), time.monotonic()
                os.write(terminal, key.encode())
                require(read_until(terminal, key), "the key to show")
                waits.append((time.monotonic() - began) * 1000)
                read_until(terminal, "never", 0.06)
            require(model.in_flight >= STREAMS // 2, "the agents to stream throughout")
    detail = f"median {statistics.median(waits):.1f} ms, worst {max(waits):.0f} ms, of {KEYS} keys"
    p95 = statistics.quantiles(waits, n=20)[-1]
    yield Figure(f"a key shows while {STREAMS} agents stream, p95", p95, "ms", "≤ 30", detail)


def drawing():
    answer = SECTION * (3_000_000 // len(SECTION)) + "THE END"
    with closing(ModelServer()) as model, user(model) as orq:
        model.on("go", answer)
        require(orq.send("go", "Ana")["text"] == answer, "the whole answer")
        for command in ("wait", "chat"):
            began = time.monotonic()
            with on_terminal(orq, command, "Ana") as terminal:
                require(read_until(terminal, "THE END"), "the answer's end")
            seconds = time.monotonic() - began
            yield Figure(f"`orq {command}` starts and draws 3 MB of Markdown", seconds, "s", "≤ 2")
