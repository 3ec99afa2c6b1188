"""A script answers by content: a conversation itself shows which task it is on, and which turn.

Call ids and summaries carry that position, so it survives a compaction.
"""

import asyncio
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from unicodedata import normalize
from zlib import crc32

import msgspec

from cli.demo.scripted.request import Json, Message, Request

POSITION = re.compile(r"script_([0-9a-f]{8})_(\d+)_([0-9a-f]+)")


class Reply(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    thinking: str | None = None
    text: str = ""
    calls: list[dict[str, Json]] = []  # each is {tool: arguments}
    blocks: list[Json] = []  # sent as they are, before the rest
    stop: str = ""  # else `tool_use` or `end_turn`
    usage: Json = {}  # overrides what was counted
    seconds: float = 0.0  # before the first byte
    status: int = 200  # any other is an error, with `text` as its message
    error: Json = {}  # more fields for that error
    headers: dict[str, str] = {}
    cut: str = ""  # break the stream halfway: `drop`, `end`, `stall`, or an error's type
    once: bool = False  # served one time, ahead of the next reply, and takes no turn

    async def ready(self) -> None:
        await asyncio.sleep(self.seconds)


Step = Reply | Callable[[Request], Reply]


class Task(msgspec.Struct):
    text: str
    agent: str
    replies: list[Step]
    forever: bool = False  # the last reply repeats

    @property
    def key(self) -> str:
        return f"{crc32(f'{self.agent}:{self.text}'.encode()):08x}"

    def index(self, turn: int) -> int | None:
        for index, step in enumerate(self.replies):
            if turn == 0:
                return index
            turn -= not (isinstance(step, Reply) and step.once)
        return len(self.replies) - 1 if self.forever else None


class Script:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.window = 1_000_000  # tokens
        self.summaries: list[Step] = [Reply(text="The work so far went as scripted.")]

    def add(self, text: str, replies: Sequence[Step], agent: str, forever: bool) -> None:
        task = Task(_plain(text), _plain(agent), list(replies), forever)
        self.tasks[task.key] = task

    def answer(self, request: Request) -> tuple[Reply, str]:
        """The reply, and the position to write into its call ids."""
        places = self._places(request)
        ahead = [(task, turn) for task, turn in places if task.index(turn) is not None]
        task, request.turn = next(iter(ahead + places), (Task("", "", []), 0))
        request.task, position = task.text, f"script_{task.key}_{request.turn}"
        if request.wants_summary:
            step = self.summaries.pop(0) if self.summaries[1:] else self.summaries[0]
            reply = step if isinstance(step, Reply) else step(request)
            spoken = [_fingerprint(m) for m in request.messages if m.role == "assistant"] or ["0"]
            if reply.text and reply.status == 200:
                marked = f"{reply.text} ({position}_{spoken[-1]})"
                reply = msgspec.structs.replace(reply, text=marked)
            return reply, "summary"
        if (index := task.index(request.turn)) is None:
            told = task.text or request.text[-200:]
            missing = f"The script has no reply {request.turn + 1} for the task {told!r}"
            return Reply(status=400, text=missing), position
        step = task.replies[index]
        if isinstance(step, Reply) and step.once and task.replies[index + 1 :]:
            del task.replies[index]
        return step if isinstance(step, Reply) else step(request), position

    def _places(self, request: Request) -> list[tuple[Task, int]]:
        """Where the request may stand, likeliest first."""
        agent = _plain(request.agent)
        tasks = [task for task in self.tasks.values() if task.agent in ("", agent)]
        tasks.sort(key=lambda task: (-len(task.text), not task.agent))
        named = [task for task in tasks if task.text]
        matches = (str.__eq__, str.endswith, str.__contains__)  # a protocol may join a user's texts
        places = [self._place(request, named, match) for match in matches]
        found = [place for place in places if place]
        turns = sum(message.role == "assistant" for message in request.messages)
        return found + [(task, turns) for task in tasks if not task.text]

    def _place(
        self, request: Request, tasks: list[Task], match: Callable[[str, str], bool]
    ) -> tuple[Task, int] | None:
        """From the end: the first task, call id or summary, plus the turns since."""
        since: list[Message] = []
        summary = POSITION.search(" ".join(request.messages[0].texts))
        for n, message in reversed(list(enumerate(request.messages))):
            if message.role == "assistant":
                since.append(message)
                for block in message.blocks:
                    if (id := POSITION.match(str(block.get("id")))) and id[1] in self.tasks:
                        return self.tasks[id[1]], int(id[2]) + len(since)
                continue
            for text in reversed(message.texts):
                if summary and summary[0] in text:
                    break  # a summary may quote any task
                task = next((task for task in tasks if match(_plain(text), task.text)), None)
                # Right after a summary, its task is only being repeated.
                opening = task and all(m.role == "user" for m in request.messages[:n])
                if task and not (summary and summary[1] == task.key and opening):
                    return task, len(since)
        if not (summary and summary[1] in self.tasks):
            return None
        kept = bool(since) and _fingerprint(since[-1]) == summary[3]  # the summary counts that one
        return self.tasks[summary[1]], int(summary[2]) + len(since) - kept


def _plain(text: str) -> str:
    """Accents and spaces have several encodings."""
    return normalize("NFKC", text).strip()


def _fingerprint(message: Message) -> str:
    return f"{crc32(''.join(message.texts).encode()):x}"


class TaskEntry(msgspec.Struct, forbid_unknown_fields=True):
    reply: list[Reply]
    text: str = ""
    agent: str = ""
    forever: bool = False


class File(msgspec.Struct, forbid_unknown_fields=True):
    task: list[TaskEntry]
    window: int = 0
    summary: str = ""


def load(path: Path) -> Script:
    """Raises OSError or ValueError, naming the cause."""
    file = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), File)
    script = Script()
    script.window = file.window or script.window
    script.summaries = [Reply(text=file.summary)] if file.summary else script.summaries
    for n, task in enumerate(file.task):
        if not task.reply:
            raise ValueError(f"the task {task.text!r} has no reply")
        script.add(task.text, task.reply, task.agent, task.forever)
        if len(script.tasks) == n:
            raise ValueError(f"the task {task.text!r} is there twice")
    return script
