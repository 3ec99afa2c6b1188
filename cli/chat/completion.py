"""What is offered while the user types: commands, their arguments, and files after `@`."""

import heapq
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from cli.chat.conversation import Conversation
from cli.chat.slash import COMMAND, COMMANDS, described
from events.home.paths import project_of
from events.names import key
from projections.views.display import visible

MAX_OFFERED = 50
MAX_FILES = 200_000
MAX_MENTION_CHARS = 300
FRESH_SECONDS = 10
_MENTION = re.compile(r"(?:^|\s)@(\S*)\Z")


def may_complete(document: Document) -> bool:
    """So that an ordinary key starts no thread."""
    return document.text_before_cursor.startswith("/") or names_a_file(document)


def names_a_file(document: Document) -> bool:
    return bool(_MENTION.search(document.text_before_cursor[-MAX_MENTION_CHARS:]))


class Offers(Completer):
    """Listing files blocks, so that runs in a thread."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._files: list[str] = []
        self._listed_at = -float("inf")
        self._listing = threading.Lock()

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = document.text_before_cursor
        command = COMMAND.fullmatch(before)
        if command and command[2] is None:
            for name, about in described(self._chat).items():
                if name.startswith(before):
                    yield Completion(name, -len(before), display_meta=visible(about))
        elif command and command[1] in COMMANDS and (offers := COMMANDS[command[1]].offers):
            words = key(command[2]).split()
            for text, about in offers(self._chat):
                if all(word in key(f"{text} {about}") for word in words):
                    yield Completion(text, -len(command[2]), visible(text), visible(about))
        elif mention := _MENTION.search(before[-MAX_MENTION_CHARS:]):
            for path in best_matches(self._project_files(), mention[1]):
                text = f'"{path}" ' if " " in path else f"{path} "
                yield Completion(text, -len(mention[1]), visible(path))

    def _project_files(self) -> list[str]:
        with self._listing:
            if time.monotonic() - self._listed_at > FRESH_SECONDS:
                self._files = files_in(project_of(self._chat.client.folder))
                self._listed_at = time.monotonic()
            return self._files


def files_in(project: str) -> list[str]:
    """Those that git does not ignore. Outside git, those that are not in hidden folders."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listed = subprocess.run(
            command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return listed.stdout.decode(errors="replace").split("\0")[:-1][:MAX_FILES]
    return list(islice(_walk(project), MAX_FILES))


def _walk(project: str) -> Iterator[str]:
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (os.path.relpath(os.path.join(folder, name), project) for name in names)


def best_matches(paths: list[str], typed: str) -> list[str]:
    """Paths with the typed letters in order. A file's own name counts most, then a short path."""
    typed = typed.lower()
    in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, typed)), re.IGNORECASE)

    def rank(path: str) -> tuple[bool, bool, bool, int]:
        whole = path.lower()
        name = whole.rpartition("/")[2]
        return not name.startswith(typed), typed not in name, typed not in whole, len(path)

    return heapq.nsmallest(MAX_OFFERED, filter(in_order.match, paths), key=rank)
