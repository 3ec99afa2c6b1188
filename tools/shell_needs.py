"""What a shell line must be permitted: each command, each file that it writes, the network."""

import os
import re

from msgspec.structs import replace

from events.values import Need
from tools import shell, shell_words
from tools.secrets import is_secret_file
from tools.shell import Line, Part
from tools.tool import ToolError

MAX_NESTED_LINES = 32
MAX_FOLDERS = 16


def needs_of(command: str, folder: str, network: bool, confined: bool) -> tuple[Need, ...]:
    """Blocking: it resolves links. Outside the sandbox, showing a file is never free."""
    line, guessed = _read(command)
    needs = [_to_run(part, confined) for part in line.parts]
    if line.unclear or not needs:
        # No pattern allows an empty subject, and a deny rule still sees whatever was guessed.
        found = [_to_run(part, confined) for part in guessed.parts]
        aliases = (text for need in found for text in (need.subject, *need.aliases))
        needs.append(Need("ejecutar", "run", aliases=tuple(dict.fromkeys(aliases))))
        needs += (need for need in found if need.guard)
    if network:
        users = [need for need in needs if not need.free] or needs
        needs += [_to_connect(need) for need in users]
    folders = _folders(line.parts + guessed.parts, folder)
    needs += (_to_write(target, folders) for target in line.targets)
    if not confined:
        needs += _to_read(line.parts + guessed.parts, folders)
    needs += (_to_write(target, folders) for target in guessed.targets if _is_file(target))
    return tuple(dict.fromkeys(needs))


def _read(command: str) -> tuple[Line, Line]:
    """The line with those nested in it, and guesses at the ones that are unclear."""
    whole, guessed, texts = Line(), Line(), [command]
    for text in texts:
        line = shell.parse(text)
        guess = shell.guess(text) if line.unclear else Line()
        for total, found in ((whole, line), (guessed, guess)):
            total.parts += found.parts
            total.targets += found.targets
            total.unclear |= found.unclear
        texts += (script for part in line.parts for script in shell_words.scripts(part.words))
        if len(texts) > MAX_NESTED_LINES:
            raise ToolError(f"The line starts over {MAX_NESTED_LINES} shells. Split it.")
    return whole, guessed


def _to_run(part: Part, confined: bool) -> Need:
    # The permission rules take the last spelling for the one that discards.
    spellings = sorted(shell_words.spellings(part.words), key=shell_words.discards)
    discards = bool(spellings) and shell_words.discards(spellings[-1])
    free = shell_words.is_read_only(part)
    return Need(
        "ejecutar",
        "run",
        " ".join(part.typed),
        tuple(" ".join(words) for words in (part.words, *spellings)),
        free=free and (confined or _only_lists(part)),
        guard="discard" if discards else "",
        rule=f"ejecutar({shell_words.pattern(part)})",
    )


def _only_lists(part: Part) -> bool:
    return part.words[0] in shell_words.LISTING or part.words[:2] == ("git", "status")


def _to_connect(need: Need) -> Need:
    return replace(need, tool="red", free=False, guard="network", rule=_rule_for("red", need))


def _folders(parts: list[Part], folder: str) -> list[str]:
    """Every folder that the line may be in, the project first."""
    folders = [folder]
    for part in parts:
        if {"cd", "pushd"}.intersection(part.words[:2]):
            folders += [os.path.join(start, part.words[-1]) for start in reversed(folders)]
            del folders[MAX_FOLDERS:]
    return folders


def _is_file(guessed: Part) -> bool:
    return not re.fullmatch(r"\d+|-|/dev/null", guessed.words[0])


def _to_read(parts: list[Part], folders: list[str]) -> list[Need]:
    """With no sandbox to hide them, the files that a line names count as read."""
    words = dict.fromkeys(word for part in parts for word in part.words[1:])
    named = (w for w in words if any(os.path.lexists(os.path.join(f, w)) for f in folders))
    needs = (_to_write(Part((word,), (word,)), folders) for word in named if word)
    return [
        replace(n, tool="leer", kind="read", free=not n.guard, rule=_rule_for("leer", n))
        for n in needs
    ]


def _rule_for(tool: str, need: Need) -> str:
    return need.rule.replace(need.tool, tool, 1)


def _to_write(target: Part, folders: list[str]) -> Need:
    word, project = target.words[0], folders[0]
    places = [os.path.join(folder, word) for folder in folders]
    paths = [os.path.relpath(path, project) for path in (*map(os.path.realpath, places), *places)]
    certain = target.literal and len(set(places)) == 1 and not re.search(r"^~|[*?\[]", word)
    literally = re.sub(r"([*?\[\]\\!# ])", r"\\\1", paths[0])
    return Need(
        "escribir",
        "change",
        paths[0] if certain else "",
        tuple(dict.fromkeys(paths)),
        guard="secret" if any(map(is_secret_file, paths)) else "",
        rule=f"escribir(/{literally})" if certain else "",
    )
