"""An edit's diff. difflib is quadratic at worst, so it sees only the part that changed."""

import difflib
import io
import re
from bisect import bisect_left
from itertools import islice

MAX_COMPARED_LINES = 1_000  # of each side, at a time
MAX_LINES = 50_000
MAX_CHARS = 1_000_000
CONTEXT_LINES = 3
MAX_RANGES = 10
MAX_COUNTED_PAIRS = 10**9  # of lines; about 0.1 s

_HUNK_START = re.compile(r"([-+])(\d+)")


def unified_diff(path: str, old: str, new: str, max_chars: int = MAX_CHARS) -> str:
    """Long texts are compared a stretch at a time. It stops, and says so, after `max_chars`."""
    skipped, old, new = _differing(old, new)
    before, after = _lines(old), _lines(new)
    hunks: list[str] = []
    size, longest = 0, max(len(before), len(after))
    for start in range(0, longest, MAX_COMPARED_LINES):
        if size > max_chars or start >= MAX_LINES:
            hunks.append(f"[... {longest - start} more lines not compared ...]\n")
            break
        end = start + MAX_COMPARED_LINES
        if before[start:end] != after[start:end]:
            offsets = {
                "-": skipped + min(start, len(before)),
                "+": skipped + min(start, len(after)),
            }
            hunks.append(_hunks(before[start:end], after[start:end], offsets))
            size += len(hunks[-1])
    return "".join([f"--- a/{path}\n+++ b/{path}\n", *hunks]) if hunks else ""


def _hunks(before: list[str], after: list[str], offsets: dict[str, int]) -> str:
    def shifted(start: re.Match[str]) -> str:
        return f"{start[1]}{int(start[2]) + offsets[start[1]]}"

    lines = islice(difflib.unified_diff(before, after), 2, None)  # without the files' names
    return "".join(_HUNK_START.sub(shifted, line) if line[0] == "@" else line for line in lines)


def line_counts(old: str, new: str) -> tuple[int, int] | tuple[None, None]:
    """How many lines the shortest diff adds and removes, unless that takes too long to find."""
    from rapidfuzz.distance import LCSseq

    before, after = (
        io.StringIO(text, newline="\n").readlines() for text in _differing(old, new)[1:]
    )
    if len(before) * len(after) > MAX_COUNTED_PAIRS:
        return None, None
    kept = LCSseq.similarity(before, after)
    return len(after) - kept, len(before) - kept


def changed_lines(old: str, new: str) -> str:
    """Where the new text differs, as `line 3` or `lines 3-5, 9`. A removal is where it was."""
    from rapidfuzz.distance import Indel

    skipped, old, new = _differing(old, new)
    before, after = (io.StringIO(text, newline="\n").readlines() for text in (old, new))
    ranges = [[1, len(after)]]
    if max(len(before), len(after)) <= 10 * MAX_COMPARED_LINES:
        ranges = []
        for step in Indel.opcodes(before, after):
            if step.tag == "equal":
                continue
            first = min(step.dest_start + 1, max(len(after), 1))
            if ranges and first <= ranges[-1][1] + 1:
                ranges[-1][1] = max(ranges[-1][1], step.dest_end)
            else:
                ranges.append([first, max(step.dest_end, first)])
    named = [f"{a + skipped}-{b + skipped}" if b > a else str(a + skipped) for a, b in ranges]
    if len(named) > MAX_RANGES:
        named[MAX_RANGES:] = [f"and {len(named) - MAX_RANGES} more places"]
    one = len(named) == 1 and named[0].isdecimal()
    return f"{'line' if one else 'lines'} {', '.join(named)}"


def _differing(old: str, new: str) -> tuple[int, str, str]:
    """How many lines are skipped, then each text's part that differs, with the lines around it."""
    start = _same_lines(old, new)
    skipped = old.count("\n", 0, start)
    old, new = old[start:], new[start:]
    end = max(0, _same_lines(old[::-1], new[::-1]) - 1)  # the line end before them stays
    return skipped, old[: len(old) - end], new[: len(new) - end]


def _same_lines(one: str, other: str) -> int:
    """The size of the whole lines that both start with, less those that a diff shows."""
    size = bisect_left(range(len(one)), True, key=lambda n: not other.startswith(one[: n + 1]))
    for _ in range(CONTEXT_LINES + 2):
        size = max(0, one.rfind("\n", 0, size))
    return size and size + 1


def _lines(text: str) -> list[str]:
    lines = io.StringIO(text, newline="\n").readlines()
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n\\ No newline at end of file\n"
    return lines
