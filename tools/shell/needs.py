"""What a shell line must be permitted: each command, each file that it writes, the network."""

import glob
import os
import re
from itertools import islice

from msgspec.structs import replace

from events.rule import ANY_NAME
from events.values import Need
from tools.files.paths import within
from tools.files.secrets import is_secret_file
from tools.sandbox import sight
from tools.sandbox.git import names_a_blob
from tools.sandbox.policy import Reach
from tools.sandbox.scan import secrets_under
from tools.shell import moves, parse
from tools.shell import words as shell_words
from tools.shell.parse import Line, Part
from tools.tool import Context, ToolError

MAX_NESTED_LINES = 32
MAX_FOLDERS = 16
MAX_GLOB_CHARS = 512  # a longer word is a script or a message
MAX_GLOB_MATCHES = 1000

_LISTINGS = {(name,) for name in shell_words.LISTING}
_PLAIN_DIFF = re.compile(r"git( --no-pager)? diff( -\S+| HEAD| \.\w+(\.\w+)?| \.)*( -- .*)?")
HOME_PREFIX = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|$)")


def reach_of(command: str, context: Context) -> Reach:
    """Blocking."""
    line, guessed = read_line(command)
    parts, home = line.parts + guessed.parts, context.env.get("HOME", "~")
    folders = folders_of(parts, context.folder)
    readers = [p.words for p in parts if p.words and p.words[0] not in shell_words.LISTING - {"cd"}]
    words = {HOME_PREFIX.sub(lambda _: home, word) for words in readers for word in words[1:]}
    leaving = (word for word in words if word.startswith("/") or ".." in word or folders[1:])
    named = {path for word in leaving for path in paths_of(word, folders)}
    outside = sorted(path for path in named if not f"{path}/".startswith(context.folder + "/"))
    only_files = all(
        shell_words.is_read_only(part) or shell_words.FILE_COMMANDS.intersection(part.words[:1])
        for part in parts
    )
    git = any(re.search(r"^git$|\.git\b.*\.lock$|\.git/info/", word) for word in words)
    return Reach(
        outside,
        git=git or line.unclear or bool(line.targets) or not only_files,
        removed=[path for word in moves.removed(parts) for path in paths_of(word, folders)],
        one_command=len(parts) == 1 and not line.targets,
        only_diffs=not line.unclear and _only_diffs(parts),
    )


def _only_diffs(parts: list[Part]) -> bool:
    of_git = [" ".join(part.words) for part in parts if "git" in part.words]
    return any(map(_PLAIN_DIFF.fullmatch, of_git)) and all(
        _PLAIN_DIFF.fullmatch(words) or words.startswith(("git status", "git add"))
        for words in of_git
    )


def may_show_secrets(command: str, context: Context) -> bool:
    """Blocking. Whether a line that only reads could reach a secret file that no mount hides."""
    parts = [part for part in read_line(command)[0].parts if part.words[:1] not in _LISTINGS]
    computed = (word for part in parts for word in part.words if "$" in word and not part.literal)
    of_git = [word for part in parts if part.words[:1] == ("git",) for word in part.words]
    return (
        any(is_secret_file(word) for word in computed)
        or names_a_blob(of_git, context.folder)
        or not secrets_under(_visible(command, context), context.folder)[1]
    )


def _visible(command: str, context: Context) -> list[str]:
    if not (outside := reach_of(command, context).outside):
        return []
    seen = sight.of(context)
    return [path for path in outside if not seen.hides(path)]


def denied_reads(command: str, context: Context) -> tuple[Need, ...]:
    """Blocking. The line's plain reads of denied files, so that the rule denies it, as for `leer`.

    The sandbox hides those files from whatever else the line does.
    """
    denied = context.denied("read")
    if not denied.patterns:
        return ()
    parts = read_line(command)[0].parts
    readers = [part for part in parts if shell_words.is_read_only(part) and part.words]
    readers = [part for part in readers if part.words[0] not in shell_words.LISTING]
    if readers and denied.covers_all_in(""):
        return (Need("leer", "read", ANY_NAME, free=True),)
    folders = folders_of(parts, context.folder)
    named = (
        path for part in readers for word in part.words[1:] for path in paths_of(word, folders)
    )
    inside = (path for path in named if path.startswith(context.folder + "/"))
    files = [os.path.relpath(path, context.folder) for path in inside if os.path.isfile(path)]
    return tuple(Need("leer", "read", path, free=True) for path in files if denied.covers(path))[:1]


def paths_of(word: str, folders: list[str]) -> list[str]:
    """The real paths that a word may name."""
    if len(word) > MAX_GLOB_CHARS:
        return []
    found = (os.path.join(f, path) for f in folders for path in glob.iglob(word, root_dir=f))
    return [os.path.realpath(path) for path in islice(found, MAX_GLOB_MATCHES)]


def needs_of(command: str, folder: str, network: bool, confined: bool) -> tuple[Need, ...]:
    """Blocking: it resolves links. Outside the sandbox, showing a file is never free."""
    line, guessed = read_line(command)
    folders = folders_of(line.parts + guessed.parts, folder)
    needs = [_to_run(part, folders, confined) for part in line.parts]
    if line.unclear or not needs:
        # No pattern allows an empty subject, and a deny rule still sees whatever was guessed.
        found = [_to_run(part, folders, confined) for part in guessed.parts]
        aliases = (text for need in found for text in (need.subject, *need.aliases))
        needs.append(Need("ejecutar", "run", aliases=tuple(dict.fromkeys(aliases))))
        needs += (need for need in found if need.guard)
    if network:
        users = [need for need in needs if not need.free] or needs
        needs += [_to_connect(need) for need in users]
    targets = [t for t in line.targets if not (confined and _in_own_tmp(t, folder))]
    if targets != line.targets and all(need.free for need in needs):
        targets = line.targets  # so that a line which only reads never writes unasked
    needs += (_to_write(target, folders) for target in targets)
    needs += _to_read(line.parts + guessed.parts, folders, confined)
    needs += (_to_write(target, folders) for target in guessed.targets if _is_file(target))
    return tuple(dict.fromkeys(needs))


def read_line(command: str) -> tuple[Line, Line]:
    """The line with those nested in it, and guesses at the ones that are unclear."""
    whole, guessed, texts = Line(), Line(), [command]
    for text in texts:
        line = parse.parse(text)
        guess = parse.guess(text) if line.unclear else Line()
        for total, found in ((whole, line), (guessed, guess)):
            total.parts += found.parts
            total.targets += found.targets
            total.unclear |= found.unclear
        texts += (script for part in line.parts for script in shell_words.scripts(part.words))
        if len(texts) > MAX_NESTED_LINES:
            raise ToolError(f"The line starts over {MAX_NESTED_LINES} shells. Split it.")
    return whole, guessed


def _to_run(part: Part, folders: list[str], confined: bool) -> Need:
    # The permission rules take the last spelling for the one that discards.
    spellings = sorted(shell_words.spellings(part.words), key=shell_words.discards)
    discards = bool(spellings) and shell_words.discards(spellings[-1])
    discards = discards and not _switches_branch(part, folders)
    if doomed := _removed_repository(spellings, folders):
        discards, spellings = True, [*spellings, ("rm", doomed)]
    free = shell_words.is_read_only(part)
    pattern = None if doomed else shell_words.pattern(part)
    return Need(
        "ejecutar",
        "run",
        " ".join(part.typed),
        tuple(" ".join(words) for words in (part.words, *spellings)),
        free=free and (confined or _only_lists(part)),
        guard="discard" if discards else "",
        rule=f"ejecutar({pattern})" if pattern is not None else "",
    )


def _switches_branch(part: Part, folders: list[str]) -> bool:
    """`git checkout NAME` loses nothing unless NAME is a file."""
    if not re.fullmatch(r"git checkout( -q)? \w[\w./-]*", " ".join(part.typed)):
        return False
    return all(os.path.isdir(f) and not os.path.lexists(f"{f}/{part.words[-1]}") for f in folders)


def _removed_repository(spellings: list[shell_words.Words], folders: list[str]) -> str:
    """The word by which `rm` or `mv` would take away the project's history, if there is one."""
    objects = f"{folders[0]}/.git/objects/"
    sources = (w[1:] if w[0] == "rm" else w[1:-1] for w in spellings if w[0] in ("rm", "mv"))
    for word in (word for words in sources for word in words):
        if any(objects.startswith(path.rstrip("/") + "/") for path in paths_of(word, folders)):
            return word
    return ""


def _only_lists(part: Part) -> bool:
    return part.words[0] in shell_words.LISTING or part.words[:2] == ("git", "status")


def _to_connect(need: Need) -> Need:
    return replace(need, tool="red", free=False, guard="network", rule=_rule_for("red", need))


def folders_of(parts: list[Part], folder: str) -> list[str]:
    """Every folder that the line may be in, the project first."""
    folders = [folder]
    for part in parts:
        if {"cd", "pushd"}.intersection(part.words[:2]):
            folders += [os.path.join(start, part.words[-1]) for start in reversed(folders)]
            del folders[MAX_FOLDERS:]
    return folders


def _in_own_tmp(target: Part, project: str) -> bool:
    """A command that may run may write there anyway."""
    path = os.path.normpath(target.words[0])
    plain = target.literal and ".." not in target.words[0]
    return plain and path.startswith("/tmp/") and not within(path, project)


def _is_file(guessed: Part) -> bool:
    return not re.fullmatch(r"\d+|-|/dev/null", guessed.words[0])


def _to_read(parts: list[Part], folders: list[str], confined: bool) -> list[Need]:
    """A named file counts as read where no mount hides it: in git's history, or with no sandbox."""
    words = dict.fromkeys(word for part in parts for word in part.words[1:] if not confined)
    named = [w for w in words if any(os.path.lexists(os.path.join(f, w)) for f in folders)]
    named += (path for part in parts for path in shell_words.shown_from_history(part.words))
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
        rule=f"escribir(/{literally})" if certain and not paths[0].startswith("../") else "",
    )
