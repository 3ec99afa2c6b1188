"""What a command's words say: that it only reads, that it discards work, how else it is spelled."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tools.shell.parse import Part

Words = tuple[str, ...]

MAX_SPELLINGS = 24

# They show no file's contents, so they need no sandbox to keep a secret.
LISTING = {"[", "basename", "cd", "dirname", "echo", "false", "ls", "pwd", "true", "uname", "which"}
READ_ONLY = LISTING | {
    *("cat", "cmp", "comm", "cut", "df", "diff", "du", "grep", "head", "nl", "readlink"),
    *("realpath", "sha256sum", "stat", "tac", "tail", "tr", "wc", "whoami"),
    *("column", "date", "id", "jq", "md5sum", "od", "seq"),
}
# Read-only, unless a word matches: those write a file or start a program.
READ_ONLY_UNLESS = {
    "file": r"-\w*C|--co",
    "find": r"-(exec|ok|delete|fprint|fls)",
    "printf": r"-v",
    "rg": r"--(pre|hostname-bin)",
    "sort": r"-\w*[oT]|--(o|co|t)",
    "test": r"-v",
    "tree": r"-\w*[oR]",
    "uniq": r"[^-]|--?$",
}
GIT_READ_ONLY = {
    *("blame", "describe", "diff", "grep", "log", "ls-files", "ls-tree"),
    *("merge-base", "rev-list", "rev-parse", "shortlog", "show", "status"),
    *("check-ignore", "for-each-ref", "show-ref"),
}
# Read-only when all the arguments, joined, match.
GIT_READ_ONLY_WITH = {
    "branch": r"((-[arv]+|--all|--list|--show-current)( |$))*",
    "config": r"-l|--list|(--get )?\w+\.[\w.-]+",
    "reflog": r"(-\d+|-n \d+)?",
    "remote": r"(-v|get-url \w+)?",
    "stash": r"list",
    "tag": r"(-l|--list)?",
    "worktree": r"list",
}
# They discard work when this is found in the arguments, each with a space before it.
GIT_DISCARDS = {
    "branch": r" (-\w*[DMCf]|--force)",
    "checkout": r"^(?!( -q)? (-|(-qb|-b) [^ ]+( [^- ][^ ]*)?)$)",
    "checkout-index": r" (-\w*f|--force)",
    "clean": r"^(?!( -\w+)* (-[dxX]*n|--dry-run))",
    "push": r" (-\w*[fd]|--force|--delete|--mirror|--prune|[+:])",
    "read-tree": r" (-\w*u|--reset)",
    "reflog": r"^ (expire|delete)",
    "reset": r" --(h|me|k)",
    "restore": r"^(?!.* (--staged|-S)( |$))| (--w|-\w*W)",
    "rm": r" (-\w*f|--force)",
    "stash": r"^(?! (list|show|apply|pop|create)( |$))",
    "switch": r" (-\w*[fC]|--force|--discard)",
    "update-ref": r" -d",
    "worktree": r"^ remove.* (-f|--force)",
}
# They change files in bulk, and have no business in `.git`.
FILE_COMMANDS = {"chmod", "cp", "find", "mkdir", "mv", "perl", "rm", "sed", "touch", "xargs"}

_SED_PRINTS = re.compile(r"-n (\d+|/[^/\\\[\n]*/)(,(\+?\d+|\$|/[^/\\\[\n]*/))?p")
# They write a file, start a program, or show the binary files that secret ones pass for.
_GIT_DOES_MORE = re.compile(r"--(ou|op|ext|te|bi)|-\w*O|-(?![SGLe])\w*a")
_GIT_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_SHELLS = {"bash", "dash", "ksh", "sh", "zsh"}
# Their later words are another command. Keywords are here for lines that were only guessed at.
_RUNNERS = {
    *("builtin", "command", "doas", "env", "eval", "exec", "find", "flock", "ionice", "nice"),
    *("nohup", "npx", "setsid", "stdbuf", "sudo", "time", "timeout", "uvx", "watch", "xargs"),
    *("!", "{", "coproc", "do", "elif", "else", "if", "then", "until", "while"),
}
_RUNNER_VERBS = {"run", "exec", "-m"}  # uv run, bundle exec, python -m
# A saved rule for these covers one subcommand; for the next, one exact command.
_WITH_SUBCOMMANDS = {
    *("apt", "apt-get", "aws", "brew", "bun", "bundle", "cargo", "conda", "deno", "docker"),
    *("dotnet", "gcloud", "gh", "git", "go", "gradle", "helm", "kubectl", "make", "mvn", "npm"),
    *("pip", "pip3", "pnpm", "poetry", "terraform", "uv", "yarn"),
}
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|php|lua)[\d.]*|node|tclsh|Rscript|source|\.")
_INPUT = re.compile(r"-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+")
_TAKES_A_VALUE = re.compile(r"-[WXIr]|[-+]\w*[oO]|--(require|import|input-type|loader)")
_NEVER_WIDENED = re.compile(
    r"(python|perl|ruby|php|lua)[\d.]*|node|[gm]?awk|sed|source|\.|trap|alias|export|declare"
    r"|rm|mv|cp|dd|ln|tee|chmod|chown|truncate|curl|wget|ssh|scp|rsync"
)


def is_read_only(part: Part) -> bool:
    if not part.words or len(part.typed) != len(part.words):
        return False
    name, *arguments = part.words
    if name in READ_ONLY:
        return True
    if not part.literal:
        return False
    if name in READ_ONLY_UNLESS:
        return not any(re.match(READ_ONLY_UNLESS[name], word) for word in arguments)
    if name == "sed":
        options = any(word.startswith("-") for word in arguments[2:])
        return bool(_SED_PRINTS.fullmatch(" ".join(arguments[:2]))) and not options
    if name == "xargs":
        return next((word for word in arguments if word not in ("-0", "-r")), "") in READ_ONLY
    return name == "git" and _git_only_reads(arguments)


def _git_only_reads(arguments: list[str]) -> bool:
    at = 0
    while at < len(arguments) and arguments[at] in ("--no-pager", "-C"):
        at += 2 if arguments[at] == "-C" else 1
    verb, *rest = arguments[at:] or [""]
    if verb in GIT_READ_ONLY_WITH:
        return bool(re.fullmatch(GIT_READ_ONLY_WITH[verb], " ".join(rest)))
    return verb in GIT_READ_ONLY and not any(map(_GIT_DOES_MORE.match, rest))


def discards(words: Words) -> bool:
    """Whether a plain spelling is a git command that can lose someone's work."""
    if len(words) < 2 or words[0] != "git" or words[1] not in GIT_DISCARDS:
        return False
    arguments = "".join(" " + re.sub(r"\s", "_", word) for word in words[2:])
    return bool(re.search(GIT_DISCARDS[words[1]], arguments))


def shown_from_history(words: Words) -> list[str]:
    """The files whose committed text `git show REV:FILE`, `log -L` or the like would print."""
    found: list[str] = []
    for plain in spellings(words):
        named = [word for word in plain[2:] if not word.startswith("-")]
        if plain[:2] in (("git", "show"), ("git", "cat-file"), ("git", "diff"), ("git", "log")):
            named += (word for word in plain[2:] if word.startswith("-L"))
            paths = (word for word in named if ":" in word and not word.startswith((":!", ":^")))
            found += (word.rpartition(":")[2] for word in paths if not word.startswith(":("))
        elif plain[:2] == ("git", "blame"):
            found += named
    return found


def spellings(words: Words) -> list[Words]:
    """The command with no folder and no leading options, and so too any that it starts."""
    found = [plain for start in _starts(words) for plain in _without_options(words[start:])]
    return list(dict.fromkeys(found))


def scripts(words: Words) -> list[str]:
    """The shell lines that the command runs: `sh -c LINE`, `eval LINE`."""
    found: list[str] = []
    for start in _starts(words):
        name, rest = _name(words[start]), words[start + 1 :]
        if name == "eval":
            return [*found, " ".join(rest)]
        if name in _SHELLS:
            flags = (n for n, word in enumerate(rest) if re.fullmatch(r"-\w*c\w*", word))
            found += [word for word in rest[next(flags, len(rest)) :] if word[:1] != "-"][:1]
    return found


def pattern(part: Part) -> str | None:
    """What `always` offers: the command with any arguments, unless that would allow too much."""
    if _runs_unshown_code(part):
        return None
    typed = [word.replace("*", "\\*") for word in part.typed]
    words, keep = part.words, 1
    name = _name(words[0]) if words else ""
    if name in _WITH_SUBCOMMANDS or words[1:2] == ("-m",):
        keep = 3 if _RUNNER_VERBS.intersection(words[1:2]) else 2
        name = _name(words[keep - 1]) if len(words) >= keep else ""
    risky = name in _RUNNERS | _SHELLS or _NEVER_WIDENED.fullmatch(name)
    if risky or not re.match(r"\w", name) or (words[0] == "git" and name in GIT_DISCARDS):
        return " ".join(typed)
    return " ".join([*typed[: len(typed) - len(words) + keep], "*"])


def _runs_unshown_code(part: Part) -> bool:
    """Its program comes from its input or a variable, so the same words can do anything."""
    for start in _starts(part.words):
        name, rest = _name(part.words[start]), part.words[start + 1 :]
        if name in _SHELLS or _INTERPRETER.fullmatch(name):
            if not part.literal or _reads_its_program(name, rest):
                return True
        elif name in _RUNNERS and (name == "xargs" or not part.literal):
            return True
    return part.words[:3] in (("uv", "run", "-"), ("deno", "run", "-"), ("bun", "run", "-"))


def _reads_its_program(name: str, arguments: Words) -> bool:
    for before, word in pairwise(("", *arguments)):
        if _INPUT.fullmatch(word) or (name in _SHELLS and re.fullmatch(r"-\w*s\w*", word)):
            return True
        if word in ("--version", "-V", "--test") or (name, word) == ("node", "-v"):
            return False
        if not word.startswith(("-", "+")) and not _TAKES_A_VALUE.fullmatch(before):
            return False
    return True


def _name(word: str) -> str:
    return word.rpartition("/")[2]


def _starts(words: Words) -> list[int]:
    """Where a command may start among these words."""
    if not words:
        return []
    runs = _name(words[0]) in _RUNNERS or "=" in words[0] or _RUNNER_VERBS.intersection(words[1:2])
    later = (n for n, word in enumerate(words) if n and not re.match(r"-|\w+=", word))
    return [0, *later][:MAX_SPELLINGS] if runs else [0]


def _without_options(words: Words) -> Iterator[Words]:
    name = _name(words[0])
    yield (name, *words[1:])
    for at in range(2, min(len(words), MAX_SPELLINGS)):
        before, earlier = words[at - 1], words[at - 2]
        if name == "git" and before in _GIT_OPTIONS_WITH_VALUE:
            continue
        takes_value = earlier in _GIT_OPTIONS_WITH_VALUE if name == "git" else earlier[:1] == "-"
        if not before.startswith(("-", "+")) and not takes_value:
            return
        if not words[at].startswith("-"):
            yield (name, *words[at:])
