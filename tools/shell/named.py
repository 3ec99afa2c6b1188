"""The files that a line names, where a rule covers them. The sandbox keeps it from the others."""

import os
import re
from collections.abc import Iterable

from msgspec.structs import replace

from events.values import Need
from tools.files import ruled
from tools.files.paths import within
from tools.sandbox.scan import scan
from tools.shell import moves
from tools.shell import words as shell_words
from tools.shell.needs import MAX_GLOB_CHARS, folders_of, paths_of, read_line
from tools.shell.parse import Line
from tools.tool import Context

CHANGE_ALL = {"chmod", "mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"}
CHANGE_LAST = {"cp", "install", "ln"}
_IN_PLACE = re.compile(r"--in-place|-[a-zA-Z]*i")


def needs(command: str, context: Context, *, confined: bool) -> tuple[Need, ...]:
    """Blocking. With no sandbox to enforce them, deny rules too go by what the line names."""
    line, guessed = read_line(command)
    parts = line.parts + guessed.parts
    folders = folders_of(parts, context.folder)
    spelled = [words for part in parts for words in shell_words.spellings(part.words)]
    rules = context.ask if confined else context.ask + context.deny
    changed = [path for words in spelled for path in _changed(words, folders)]
    removed = _existing(moves.removed(parts), folders)
    if removed or any(words[0] == "git" for words in spelled):
        changed += _on_the_way(line, removed, context)
    found = ruled.needs(changed, "change", rules, context)
    if not rules:
        return found
    readers = (words for words in spelled if words[0] not in shell_words.LISTING)
    read = _existing((word.rpartition("=")[2] for words in readers for word in words[1:]), folders)
    return found + ruled.needs(read, "read", rules, context)


def _changed(words: shell_words.Words, folders: list[str]) -> list[str]:
    program, *rest = words
    named = [word for word in rest if not word.startswith("-") and len(word) <= MAX_GLOB_CHARS]
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, rest)):
        return _existing(named, folders)
    if program == "git" and rest[:1] in (["checkout"], ["restore"], ["rm"], ["mv"]):
        return _existing(named[1:], folders)
    if program not in CHANGE_ALL | CHANGE_LAST or not named:
        return []
    targets = named if program in CHANGE_ALL else named[-1:]
    if program in (*CHANGE_LAST, "mv"):  # the last may be the folder to put them in
        targets = targets + [f"{named[-1]}/{os.path.basename(word)}" for word in named[:-1]]
    new = [os.path.realpath(os.path.join(f, word)) for word in targets for f in folders]
    return _existing(targets, folders) + new


def _existing(words: Iterable[str], folders: list[str]) -> list[str]:
    return [path for word in dict.fromkeys(words) if word for path in paths_of(word, folders)]


def _on_the_way(line: Line, removed: list[str], context: Context) -> list[str]:
    """Guarded files in a folder that the line removes, or that its git would replace."""
    guarded = [f"{context.folder}/{path}" for path in context.protected]
    if asking := ruled.for_some_paths(context):
        guarded += scan(context.folder, replace(context, deny=asking)).frozen
    inside = [p for p in guarded if os.path.lexists(p) and any(within(p, top) for top in removed)]
    return inside + [f"{context.folder}/{n}" for n in moves.replaced(line, guarded, context)]
