"""What is pasted or dropped: a marker stands for it in the input line, until that is sent."""

import os
import re
import shlex
from urllib.parse import unquote

from cli.client.uploads import upload
from projections.views.display import count, visible
from projections.wire.api import MAX_UPLOADS, Upload

MAX_SHOWN_CHARS = 800
MAX_SHOWN_LINES = 5
_MARKER = re.compile(r"\[(?:pasted|attached) \d+: [^\]\n]*\]")


class Pastes:
    def __init__(self) -> None:
        self._behind: dict[str, tuple[str, Upload | None]] = {}  # by marker: text, and its file

    def paste(self, text: str, *, attach: bool = True) -> str:
        """What to put in the line."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) > MAX_SHOWN_CHARS or text.count("\n") > MAX_SHOWN_LINES:
            lines = count(len(text.splitlines()), "line")
            return self._mark("pasted", f"{lines}, {len(text):,} characters", text, None)
        paths = _dropped(text) if attach else []
        return "".join(f"{self.attach(path)} " for path in paths) or text

    def attach(self, path: str) -> str:
        """The file is read now: a screenshot's may be gone in a moment."""
        file = upload(path)
        return self._mark("attached", visible(file.name).replace("]", ")"), path, file)

    def expand(self, line: str) -> tuple[str, list[Upload]]:
        files = []

        def behind(marker: re.Match[str]) -> str:
            text, file = self._behind.get(marker[0], (marker[0], None))
            if file:
                files.append(file)
            return text

        return _MARKER.sub(behind, line), files

    def marker_ending(self, text: str) -> str:
        """So that one Backspace removes a marker, and none is left broken."""
        return next((marker for marker in self._behind if text.endswith(marker)), "")

    def _mark(self, verb: str, what: str, text: str, file: Upload | None) -> str:
        marker = f"[{verb} {len(self._behind) + 1}: {what}]"
        self._behind[marker] = text, file
        return marker


def _dropped(text: str) -> list[str]:
    """The files, if the text is nothing but their paths, quoted as terminals quote them."""
    try:
        words = [text.strip()] if os.path.isfile(text.strip()) else shlex.split(text)
    except ValueError:
        return []
    paths = [unquote(word[7:]) if word.startswith("file://") else word for word in words]
    return paths if len(paths) <= MAX_UPLOADS and all(map(_may_attach, paths)) else []


def _may_attach(path: str) -> bool:
    """A path may be pasted only to name it, so a file that may hold secrets needs /attach."""
    from tools.files.secrets import is_secret_file

    if not (os.path.isabs(path) and os.path.isfile(path)):
        return False
    spellings = (path, os.path.realpath(path))
    return not any("/." in one or is_secret_file(one.lstrip("/")) for one in spellings)
