"""For a text that is not in a file: the block most like it, and how the two differ."""

import unicodedata
from collections import Counter, defaultdict

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein, Prefix

MAX_COMPARED_LINES = 200
MAX_SHOWN_LINES = 40
MAX_LINE_CHARS = 200
MAX_DIFFERENCES = 3
MAX_PLACES = 50  # a line that the file has more often says little about where to look
MIN_LIKENESS_PERCENT = 60
SLACK_LINES = 8  # how much longer than the text its block may be, at each end
QUOTED_CHARS = 30


def describe(text: str, wanted: str) -> str | None:
    lines = text.removesuffix("\n").split("\n")
    own = wanted.strip("\n").split("\n")[:MAX_COMPARED_LINES]
    guess = _likely_start(lines, own)
    if guess is None:
        return None
    start, end = _best_block(lines, own, guess)
    block = lines[start:end]
    differences = _differences(block, own, start + 1)
    if not differences:
        said = "Check the line ends and blank lines around viejo."
    else:
        said = " ".join(sentence for _, sentence in differences[:MAX_DIFFERENCES])
        if len(block) > MAX_SHOWN_LINES:
            start = max(start, differences[0][0] - MAX_SHOWN_LINES // 2)
    shown = lines[start : min(end, start + MAX_SHOWN_LINES)]
    where = f"lines {start + 1}-{start + len(shown)}" if len(shown) > 1 else f"line {start + 1}"
    return "\n".join([f"{said} The nearest is {where}:", *map(_cut, shown)])


def _cut(line: str) -> str:
    return line if len(line) <= MAX_LINE_CHARS else f"{line[:MAX_LINE_CHARS]} [line cut]"


def _squeezed(line: str) -> str:
    return "".join(line[: 2 * MAX_LINE_CHARS].split())


def _likely_start(lines: list[str], own: list[str]) -> int | None:
    """Each line that both have votes for a start. With none, the longest finds its like."""
    keys, wanted = list(map(_squeezed, lines)), list(map(_squeezed, own))
    places: defaultdict[str, list[int]] = defaultdict(list)
    shared = set(wanted) - {""}
    for index, key in enumerate(keys):
        if key in shared:
            places[key].append(index)
    votes: Counter[int] = Counter()
    for offset, key in enumerate(wanted):
        for index in places[key][:MAX_PLACES]:
            votes[index - offset] += len(key) * MAX_PLACES // len(places[key]) + 1
    if votes:
        return votes.most_common(1)[0][0]
    longest = max(wanted, key=len)
    near = process.extractOne(longest, keys, scorer=fuzz.ratio, score_cutoff=MIN_LIKENESS_PERCENT)
    if not near:  # it may be a part of a long line
        longer = {index: key for index, key in enumerate(keys) if len(key) > len(longest)}
        near = process.extractOne(longest, longer, scorer=fuzz.partial_ratio, score_cutoff=80)
    return near[2] - wanted.index(longest) if longest and near else None


def _best_block(lines: list[str], own: list[str], guess: int) -> tuple[int, int]:
    """Moves one end of the guess, then the other, to where the block is most like the text."""
    guess = min(max(guess, 0), len(lines) - 1)
    if len(own) == 1:
        return guess, guess + 1
    wanted = "".join(map(_squeezed, own))

    def likeness(start: int, end: int) -> tuple[float, int]:
        block = "".join(map(_squeezed, lines[start:end]))
        return fuzz.ratio(block, wanted), start - end

    last = min(guess + len(own), len(lines))
    starts = range(max(guess - SLACK_LINES, 0), min(guess + SLACK_LINES, last))
    start = max(starts, key=lambda n: likeness(n, last))
    ends = range(max(last - SLACK_LINES, start + 1), min(last + SLACK_LINES, len(lines)) + 1)
    return start, max(ends, key=lambda n: likeness(start, n))


def _differences(block: list[str], own: list[str], first: int) -> list[tuple[int, str]]:
    """Sentences, each with the number of the file's line that it is about."""
    found = []
    steps = Levenshtein.opcodes(list(map(_squeezed, own)), list(map(_squeezed, block)))
    for step in steps:
        number = first + step.dest_start
        theirs, ours = block[step.dest_start : step.dest_end], own[step.src_start : step.src_end]
        if step.tag == "insert":
            kind = "line" if "".join(theirs).strip() else "blank line"
            more = f"s {number}-{number + len(theirs) - 1}" if len(theirs) > 1 else f" {number}"
            found.append((number, f"viejo lacks the {kind}{more}."))
        elif step.tag == "delete":
            extra = repr(_cut(ours[0].strip())) if ours[0].strip() else "a blank line"
            found.append((number, f"viejo has {extra} before line {number}, and the file has not."))
        else:
            for offset, (line, mine) in enumerate(zip(theirs, ours, strict=True)):
                index = step.src_start + offset
                how = _how(line, mine, opens=index == 0, closes=index == len(own) - 1)
                if how:
                    found.append((number + offset, f"Line {number + offset} {how}."))
    return found


def _how(line: str, mine: str, *, opens: bool, closes: bool) -> str | None:
    """The text may start and end in the middle of a line."""
    if line == mine or (opens and line.endswith(mine)) or (closes and line.startswith(mine)):
        return None
    if opens and closes and mine in line:
        return None
    if line.rstrip(" \t") == mine.rstrip(" \t"):
        return f"ends with {_blanks(line[len(line.rstrip()) :])}, and viejo's does not"
    indent, my_indent = (text[: len(text) - len(text.lstrip(" \t"))] for text in (line, mine))
    if indent != my_indent and (my_indent or not opens):
        return f"is indented with {_blanks(indent)}, and viejo's with {_blanks(my_indent)}"
    if opens and len(line) > len(mine) and not line.startswith(mine[:3]):
        aligned = fuzz.partial_ratio_alignment(mine[:MAX_LINE_CHARS], line)
        line = line[aligned.dest_start if aligned else 0 :]
    at = Prefix.similarity(line, mine)
    there, here = line[at : at + 1], mine[at : at + 1]
    if not (there + here).isascii() or not (there + here).isprintable():
        return f"has {_named(there)} where viejo has {_named(here)}"
    start = max(at - QUOTED_CHARS // 3, 0)
    end = start + QUOTED_CHARS
    return f"has {line[start:end]!r} where viejo has {mine[start:end]!r}"


def _blanks(text: str) -> str:
    counts = {"tab": text.count("\t"), "space": text.count(" ")}
    named = [f"{n} {word}" if n == 1 else f"{n} {word}s" for word, n in counts.items() if n]
    return " and ".join(named) or "no space"


def _named(character: str) -> str:
    if not character:
        return "nothing more"
    if character in " \t":
        return "a plain space" if character == " " else "a tab"
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character')})"
