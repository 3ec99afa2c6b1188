"""Words a finished job for the model: its output, how it ended, and the sandbox's part in it."""

import re
from typing import TextIO

from tools.files.secrets import mask, mask_head
from tools.jobs.job import Result

PIECE_CHARS = 1_000_000
CUT_NOTE_BYTES = 60

ENDINGS = {
    "exited": "exit {exit}",
    "timeout": "timeout: ended after {seconds:g} s, with no exit status. Raise `segundos` if it "
    "needs longer.",
    "interrupted": "interrupted: it was ended before it finished, with no exit status.",
    "stopped": "interrupted: the daemon's stop ended it before it finished, with no exit status.",
    "unready": "not run: the sandbox could not be set up.",
    "unknown": "outcome unknown: it started but left no exit status (a reboot, a kill or a full "
    "disk). It was not run again. Check what it did before you repeat it.",
}
# Colours, cursor movements, links and titles.
_ESCAPES = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-B]|[78=>M])"
)


def ending(result: Result, seconds: float) -> list[str]:
    return [*set_aside(result), ENDINGS[result.ending].format(exit=result.exit, seconds=seconds)]


def set_aside(result: Result) -> list[str]:
    return [
        f"sandbox: commands may not set up hooks, rules or git's config; renamed to {path}"
        for path in result.set_aside
    ]


def output(result: Result, secrets: tuple[str, ...], max_bytes: int) -> str:
    """Masks before it cuts."""
    lost = _lost_bytes(result)
    head, tail = (text.encode() for text in _masked_ends(result, secrets))
    size = lost + len(head) + len(tail)
    if not lost:
        if size <= max_bytes:
            return head.decode()
        tail = head
    half = max(1, max_bytes - CUT_NOTE_BYTES) // 2
    head, tail = head[:half], tail[-half:]
    note = f"\n[... {size - len(head) - len(tail)} bytes cut ...]\n"
    return head.decode(errors="ignore") + note + tail.decode(errors="ignore")


def write_whole(result: Result, secrets: tuple[str, ...], file: TextIO) -> None:
    """In pieces, so that megabytes of output are not copied once more."""
    head, tail = _masked_ends(result, secrets)
    for start in range(0, len(head), PIECE_CHARS):
        file.write(head[start : start + PIECE_CHARS])
    if lost := _lost_bytes(result):
        file.write(f"\n[... {lost} bytes cut ...]\n{tail}")


def _lost_bytes(result: Result) -> int:
    return max(0, result.size - len(result.head) - len(result.tail))


def _masked_ends(result: Result, secrets: tuple[str, ...]) -> tuple[str, str]:
    """Without any piece of a secret that the wrapper's cut left. With no cut, all is the head."""
    if not _lost_bytes(result):
        masked = mask if result.ending == "exited" else mask_head
        return masked(_decode(result.head + result.tail), secrets), ""
    backwards = tuple(secret[::-1] for secret in secrets)
    tail = mask_head(mask(_decode(result.tail), secrets)[::-1], backwards)[::-1]
    return mask_head(_decode(result.head), secrets), tail


def text_of(result: Result) -> str:
    """All that was kept, unmasked."""
    return _decode(result.head + result.tail)


def _decode(data: bytes) -> str:
    return _ESCAPES.sub("", data.decode(errors="replace"))
