"""Lines that only copy, move or remove files. They show no contents, so they get the true files.

A mounted file cannot be moved or removed, and a copy of a stand-in is false. So such a line runs
without stand-ins, if every secret stays in a file that is hidden from the next command.
"""

import glob
import os
import re
from contextlib import suppress

from events.values import Need
from tools.files.paths import DEPENDENCIES, within
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, GitError
from tools.sandbox.scan import is_passed
from tools.sandbox.secret_files import SecretFile, keeps_secret
from tools.shell import words as shell_words
from tools.shell.parse import Line, Part
from tools.tool import Context, OutOfBounds

# They write the files of another version.
GIT_VERBS = {
    *("checkout", "cherry-pick", "clean", "merge", "mv", "pull", "rebase", "reset", "restore"),
    *("revert", "rm", "stash", "switch"),
}
MAX_REVISIONS = 8

_COPY_OPTION = re.compile(r"-[afnprRuv]+|--(archive|force|recursive|verbose|no-clobber)?")
_GIT_OPTION = re.compile(
    r"-[bBcdfmnqrxX]*|--(quiet|force|hard|soft|mixed|staged|worktree|cached|detach|no-edit|ff-only"
    r"|no-ff|abort|continue|squash|index|source=.*|ours|theirs)?"
)
_RUNS_A_PROGRAM = re.compile(r"^\s*(\[(filter|include|merge \")|fsmonitor|hookspath)", re.I | re.M)


def removed(parts: list[Part]) -> list[str]:
    """The words that name what the line takes away."""
    found: list[str] = []
    for words in (words for part in parts for words in shell_words.spellings(part.words)):
        if words[0] == "rm" or words[:2] == ("git", "rm"):
            found += words[1:]
        elif words[0] == "mv" or words[:2] == ("git", "mv"):
            found += words[1:-1]
        elif words[:2] == ("git", "clean") and re.search(r"-\w*f.*f", " ".join(words)):
            found.append(".")
    return found


def hook_changes(line: Line, context: Context) -> tuple[Need, ...]:
    """Blocking. An agent can commit any hook, and the user's git would run it: so git asks too."""
    hooks = layout.hooks_folder(context.folder) if _only_git(line) else None
    names = replaced(line, [hooks], context) if hooks else []
    return tuple(Need("escribir", "change", name, guard="outside") for name in names)


def _only_git(line: Line) -> bool:
    if line.unclear or line.targets:
        return False
    changing = [part for part in line.parts if not shell_words.is_read_only(part)]
    return bool(changing) and all(map(_is_plain_git, changing))


def needs_no_stand_ins(line: Line, secret: list[SecretFile], context: Context) -> bool:
    """Blocking. Refuses a plain copy or move that would leave a secret in an ordinary file."""
    parts = [part for part in line.parts if not _shows_nothing(part)]
    if line.unclear or line.targets or not parts or not all(map(_is_as_typed, parts)):
        return False
    for number, part in enumerate(parts):
        if part.words[0] == "git" and not _is_plain_git(part):
            return False
        if part.words[0] == "git" and _git_runs_programs(context.folder):
            return False
        if part.words[0] in ("cp", "mv") or part.words[:2] == ("git", "mv"):
            # Only then are the files still as they are now.
            first = all(earlier.words[0] == "mkdir" for earlier in parts[:number])
            if not first or not _copies_safely(part, secret, context):
                return False
        elif part.words[0] not in ("git", "rm", "rmdir", "mkdir"):
            return False
    return True


def refuse_half_removed(line: Line, secret: list[SecretFile], context: Context) -> None:
    """Blocking. For a line with stand-ins: `rm` would take all else, and leave the mounted file."""
    if any(part.words[:1] in (("cd",), ("pushd",)) for part in line.parts):
        return
    words = (w for part in line.parts if part.words[:1] == ("rm",) for w in part.words[1:])
    for name in (name for word in words for name in glob.glob(word, root_dir=context.folder)):
        path = os.path.normpath(os.path.join(context.folder, name))
        if inside := [file.path for file in secret if within(file.path, path)]:
            raise OutOfBounds(
                f"Nothing was run: {os.path.relpath(inside[0], context.folder)} holds secrets, so "
                "only a line with nothing but rm can remove it. Run that in a call of its own."
            )


def refuse_half_done(line: Line, fixed: list[str], context: Context) -> None:
    """Blocking. Git goes on past a file that it cannot replace, and leaves two versions mixed."""
    if names := replaced(line, fixed, context):
        raise _would_mix(names[0])


def replaced(line: Line, fixed: list[str], context: Context) -> list[str]:
    """The files under these paths that the line's git may replace."""
    spelled = (words for part in line.parts for words in shell_words.spellings(part.words))
    moving = [words for words in spelled if words[0] == "git" and GIT_VERBS & {*words[1:2]}]
    if not moving or not fixed or not layout.data_folder(context.folder):
        return []
    found: list[str] = []
    git = Git(context.folder, GIT_LITERAL_PATHSPECS="1")
    named = [word for words in moving for word in words[2:] if word == "-" or word[:1] != "-"]
    if any(map(_takes_a_computed_branch, moving)):
        with suppress(GitError):
            latest = ("--sort=-committerdate", f"--count={MAX_REVISIONS}", "--format=%(objectname)")
            named[:0] = git.line("for-each-ref", *latest, "refs/heads").split()
    for word in named[: 2 * MAX_REVISIONS]:
        for revision in ("@{-1}",) if word == "-" else (word, f"origin/{word}"):
            with suppress(GitError):
                compared = ("diff-tree", "-r", "-z", "--name-only", "HEAD", f"{revision}^{{tree}}")
                found += git.fields(*compared, "--", *fixed)
                break
    stashes = any(words[1] == "stash" and shell_words.discards(words) for words in moving)
    if stashes or any("--hard" in words for words in moving):
        with suppress(GitError):
            tracked = git.fields("ls-files", "-z", "--", *fixed)
            found += (name for name in tracked if _is_edited(git, name))
    return list(dict.fromkeys(found))


def stays_secret(file: SecretFile, copy: str, context: Context) -> bool:
    """Whether a copy at this real path would be hidden from commands as the file is."""
    folder = context.folder
    if not within(copy, folder) or within(copy, context.home) != within(folder, context.home):
        return False
    unscanned = {".git", *DEPENDENCIES}.intersection(copy[len(folder) :].split("/"))
    named = is_secret_file(copy) and not is_passed(copy, folder, context)
    return named and not unscanned and keeps_secret(file, os.path.basename(copy))


def _takes_a_computed_branch(words: tuple[str, ...]) -> bool:
    takes_one = words[1] in ("checkout", "merge", "rebase", "switch")
    files_or_new = {"--", "-b", "-c"}.intersection(words)
    return takes_one and not files_or_new and bool(re.search("[$`]", " ".join(words)))


def _is_edited(git: Git, name: str) -> bool:
    """By size and bytes alone: asking git would run the repository's filters."""
    staged = git("cat-file", "blob", f":{name}")
    filtered = b"\0" in staged[:16]  # as git-crypt stores it
    return not filtered and staged != os.fsencode(layout.text_of(git.folder / name))


def _would_mix(name: str) -> OutOfBounds:
    return OutOfBounds(
        f"Nothing was run: git would have to replace {name}, which is guarded, and would stop "
        "half-way. Run that git command in a call of its own. If it is refused again, use `fuera`."
    )


def _shows_nothing(part: Part) -> bool:
    listing = part.words[:1] in (("ls",), ("echo",), ("pwd",), ("true",))
    return _is_as_typed(part) and (listing or part.words[:3] in _STATUS)


_STATUS = {("git", "status", *option) for option in ((), ("-s",), ("--short",), ("--porcelain",))}


def _is_as_typed(part: Part) -> bool:
    return part.literal and bool(part.words) and len(part.typed) == len(part.words)


def _is_plain_git(part: Part) -> bool:
    if not _is_as_typed(part) or part.words[0] != "git" or not GIT_VERBS & {*part.words[1:2]}:
        return False
    verb, *rest = part.words[1:]
    options = [word for word in rest if word.startswith("-")]
    runs = verb == "pull" or (verb == "rebase" and any("x" in option for option in options))
    shows = verb == "stash" and "show" in rest
    return not runs and not shows and all(map(_GIT_OPTION.fullmatch, options))


def _git_runs_programs(folder: str) -> bool:
    repository = layout.of(folder)
    settings = layout.repository_settings(repository)
    hooks = glob.glob("*", root_dir=repository.common / "hooks")
    # Of the usual hooks, only these never run when files are moved.
    idle = (".sample", "pre-commit", "pre-push")
    return bool(_RUNS_A_PROGRAM.search(settings)) or any(not h.endswith(idle) for h in hooks)


def _copies_safely(part: Part, secret: list[SecretFile], context: Context) -> bool:
    folder = context.folder
    arguments = part.words[2:] if part.words[0] == "git" else part.words[1:]
    words = [word for word in arguments if not _COPY_OPTION.fullmatch(word)]
    if len(words) < 2 or re.search(r"[*?]", words[-1]) or any("[" in word for word in words):
        return False
    sources = [name for word in words[:-1] for name in {word, *glob.glob(word, root_dir=folder)}]
    if any(word.startswith(("-", "~")) for word in (*sources, words[-1])):
        return False
    target = os.path.join(folder, words[-1])
    safe = within(os.path.realpath(target), folder)
    for source in sources:
        real = os.path.realpath(os.path.join(folder, source))
        safe = safe and within(real, folder)
        inside = os.path.join(target, os.path.basename(source.rstrip("/")))
        for file in (file for file in secret if within(file.path, real)):
            # A folder that is not there yet may be made by the `mkdir` before.
            into = os.path.isdir(target) or (words[-1].endswith("/") and file.path == real)
            copy = os.path.realpath((inside if into else target) + file.path[len(real) :])
            if stays_secret(file, copy, context):
                continue
            if within(copy, folder) or file.path == real or part.words[0] != "cp":
                raise _would_expose(file, copy, folder)
            safe = False
    return safe


def _would_expose(file: SecretFile, copy: str, folder: str) -> OutOfBounds:
    name, place = (path.removeprefix(f"{folder}/") for path in (file.path, copy))
    return OutOfBounds(
        f"Nothing was run: {name} holds secrets, and at {place} they would no longer be hidden. "
        f"Keep it in the project under a name of its kind, such as {name}.bak."
    )
