"""Where a line of one version of a text is in another."""

from difflib import SequenceMatcher

MIN_DISTINCT_CHARS = 8  # a shorter line, such as `}` or `else:`, is known only by its place
MAX_EXACT_PAIRS = 250_000  # of lines to compare; beyond it, common lines anchor no match

Lines = list[bytes]


def lines_of(data: bytes) -> Lines:
    """Without white space, so that indenting a line or changing its end does not rewrite it."""
    rows = data.removeprefix(b"\xef\xbb\xbf").translate(None, b" \t\r").split(b"\n")
    return rows if rows[-1] else rows[:-1]


def place_in(other: Lines, text: Lines, index: int) -> int | None:
    line = text[index]
    times = other.count(line)
    if not times:
        return None
    if times == 1 and len(line) >= MIN_DISTINCT_CHARS and text.count(line) == 1:
        return other.index(line)  # wherever it was moved
    start = _shared_start(text, other)
    if index < start:
        return index
    end = _shared_start(text[start:][::-1], other[start:][::-1])
    if index >= len(text) - end:
        return index + len(other) - len(text)
    ours, theirs = text[start : len(text) - end], other[start : len(other) - end]
    matcher = SequenceMatcher(a=ours, b=theirs, autojunk=len(ours) * len(theirs) > MAX_EXACT_PAIRS)
    for here, there, size in matcher.get_matching_blocks():
        if here <= index - start < here + size:
            return index - here + there
    return None


def rewritten_from(other: Lines, text: Lines, index: int) -> range:
    """The lines of `other` in whose place that line stands."""
    matcher = SequenceMatcher(a=text, b=other, autojunk=len(text) * len(other) > MAX_EXACT_PAIRS)
    for _, start, end, first, last in matcher.get_opcodes():
        if start <= index < end:
            return range(first, last)
    return range(0)


def _shared_start(one: Lines, other: Lines) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
