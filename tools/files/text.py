"""A file as the model sees it, with no BOM and no CR before LF, and the way back to its bytes.

An edit changes no byte outside its match. Bytes that are not UTF-8 pass through untouched.
"""

import codecs
import re
from bisect import bisect_right
from collections import defaultdict, deque

from msgspec import Struct

from tools.tool import ToolError

MAX_FILE_BYTES = 10_000_000  # the largest that can be edited, or shown as an image
SNIFF_BYTES = 8_000


class Encoding(Struct, frozen=True):
    bom: bytes
    name: str
    errors: str = "strict"

    def decode(self, data: bytes) -> str:
        try:
            return data[len(self.bom) :].decode(self.name, self.errors)
        except UnicodeError as error:
            raise ToolError(f"The file is damaged: {error}.") from None

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.name, self.errors)


UTF8 = Encoding(b"", "utf-8", "surrogateescape")
_MARKED = (
    Encoding(codecs.BOM_UTF8, "utf-8", "surrogateescape"),
    Encoding(codecs.BOM_UTF32_LE, "utf-32-le"),  # starts as UTF-16's mark does
    Encoding(codecs.BOM_UTF32_BE, "utf-32-be"),
    Encoding(codecs.BOM_UTF16_LE, "utf-16-le"),
    Encoding(codecs.BOM_UTF16_BE, "utf-16-be"),
)


def encoding_of(data: bytes, path: str) -> Encoding:
    for encoding in _MARKED:
        if data.startswith(encoding.bom):
            return encoding
    if data.find(0, 0, SNIFF_BYTES) >= 0:
        raise ToolError(f"{path} is binary, or UTF-16 with no BOM. Use a command on it.")
    return UTF8


def plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def readable(text: str) -> str:
    """Puts U+FFFD for each byte that was not UTF-8."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="replace")


def splice(text: str, start: int, end: int, new: str) -> str:
    """Replaces `plain(text)[start:end]`. New lines end as their neighbours do."""
    if not new.isascii() and readable(text) != text:
        raise ToolError(
            "The file is not UTF-8, so only ASCII can be written into it. "
            "Convert it with iconv, or change it with a command."
        )
    if "\r\n" not in text:
        return text[:start] + new + text[end:]
    start, end = _offset(text, start), _offset(text, end)
    # The whole lines that the match touches; for a last line with no end, the one before too.
    line_end = text.find("\n", max(start, end - 1)) + 1
    near = text[start:line_end] if line_end else text[max(0, text.rfind("\n", 0, start) - 1) :]
    usual = "\r\n" if near.count("\r\n") * 2 >= near.count("\n") else "\n"
    return text[:start] + _end_lines(new, text[start:end], usual) + text[end:]


def splice_all(text: str, old: str, new: str) -> str:
    """Replaces every `old` of `plain(text)`."""
    shown = plain(text)
    if shown.count(old) == 1:
        start = shown.find(old)
        return splice(text, start, start + len(old), new)
    splice(text, 0, 0, new)  # refuses what the encoding cannot hold
    if "\r\n" not in text:
        return text.replace(old, new)
    usual = "\r\n" if text.count("\r\n") * 2 >= text.count("\n") else "\n"
    pattern = r"\r?\n".join(map(re.escape, old.split("\n")))
    if old.endswith("\r"):
        pattern += r"(?!\n)"
    return re.sub(pattern, lambda match: _end_lines(new, match[0], usual), text)


def _offset(text: str, offset: int) -> int:
    """Where in `text` an offset of its plain form lies. It never parts a CR from its LF."""
    places = range(len(text) + 1)
    return bisect_right(places, offset, offset, key=lambda n: n - text.count("\r\n", 0, n)) - 1


def _end_lines(new: str, old: str, usual: str) -> str:
    """A line that `old` has too keeps its end, which matters where a file mixes them."""
    ends: defaultdict[str, deque[str]] = defaultdict(deque)
    if 0 < old.count("\r\n") < old.count("\n"):
        for line in old.split("\n")[:-1]:
            ends[line.removesuffix("\r")].append("\r\n" if line.endswith("\r") else "\n")
    *lines, last = new.split("\n")
    for index, line in enumerate(lines):
        kept = ends.get(line)
        lines[index] += "\n" if line.endswith("\r") else kept.popleft() if kept else usual
    return "".join(lines) + last
