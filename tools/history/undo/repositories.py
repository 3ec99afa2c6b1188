"""Undo for git's own files: whatever would be lost comes back, and nothing else is lost by that.

A branch that only gained commits keeps them. All of it blocks.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from events.values import Change
from tools.files import atomic
from tools.files.paths import Place
from tools.files.status import status_inside
from tools.git.layout import text_of
from tools.git.run import Git, GitError, one_per_line
from tools.history.keeper import refs
from tools.history.keeper.span import summary, tip_of
from tools.history.names import LINK, PROGRAM, SHAREABLE_CONFIG, as_path
from tools.history.store import Store, listing, reading
from tools.history.undo import git_files
from tools.history.undo.git_files import is_plain
from tools.tool import ToolError

REFLOG_MESSAGE = "orq undo"


@dataclass
class Restoration:
    """Its changes go from what is there now to what is wanted."""

    changes: list[Change] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)  # why each of these paths stays as it is
    notes: list[str] = field(default_factory=list)


def plan(store: Store, folder: str, wanted: Sequence[Change], *, redo: bool) -> Restoration:
    """`wanted` is in the order in which to apply it. Raises if files must not be touched either."""
    done = Restoration()
    whole = [change for change in wanted if change.kind == "repository"]
    for change in whole:
        _plan_repository(store, folder, change, done, redo=redo)
    returning = {change.path for change in done.changes}
    plain, left = git_files.plan(store, folder, list(filter(is_plain, wanted)), returning)
    done.changes += plain
    done.left |= left
    by_folder: dict[str, list[Change]] = {}
    for change in wanted:
        if change.kind == "git" and not is_plain(change):
            by_folder.setdefault(_split(change.path)[0], []).append(change)
    for git_folder, changes in by_folder.items():
        if git_folder not in returning and not any(c.path == git_folder for c in whole):
            _plan_refs(store, folder, git_folder, changes, done, redo=redo)
        elif git_folder in returning:  # its refs can only be read once it is back
            done.changes += _once_back(store, changes, done.notes)
    return done


def restore(store: Store, folder: str, changes: Sequence[Change]) -> None:
    """Applies a plan's changes. Doing so again finishes a run that was cut short."""
    plain = list(filter(is_plain, changes))
    # A `.git` file may be where a repository comes back.
    git_files.restore(store, folder, [change for change in plain if not change.after])
    for change in changes:
        if change.kind == "repository":
            _restore_repository(store, folder, change)
    git_files.restore(store, folder, plain)
    for change in changes:
        if change.kind == "git" and not is_plain(change):
            git_folder, name = _split(change.path)
            _restore_ref(store, _git(folder, git_folder), name, change)


def described(changes: Sequence[Change]) -> Iterator[str]:
    """A line for each ref and repository, which a patch cannot show."""
    for change in changes:
        if change.kind == "repository":
            did = "removed" if not change.after else "replaced" if change.before else "made"
            yield f"The repository {change.path} was {did}."
        elif is_plain(change):
            did = "removed" if not change.after else "changed" if change.before else "made"
            yield f"{change.path} was {did}."
        elif change.kind == "git" and _split(change.path)[1] != "index":
            before, after = (_place(value) or "nothing" for value in (change.before, change.after))
            yield f"{change.path} went from {before} to {after}."


def _plan_repository(
    store: Store, folder: str, change: Change, done: Restoration, *, redo: bool
) -> None:
    now = summary(refs.read(f"{folder}/{change.path}"))
    if redo or (not change.after and not now):
        return
    if not change.after:
        done.notes.append(f"The new repository {change.path} stays, with its commits.")
        return
    files, lacking = _files_of(store, change.after)
    if "HEAD" not in files or any(name.startswith("objects/") for name in lacking):
        done.left[change.path] = "No copy was kept of the repository"
        return
    done.changes.append(replace(change, before=now))
    if "config" in lacking and "config" in files:
        lacking.remove("config")
        done.notes.append(f"{change.path}/config comes back without any password or token.")
    if lacking:
        done.notes.append(f"{change.path} comes back without: {', '.join(lacking)}.")
    if now:
        done.notes.append(
            f"The repository that took the place of {change.path} is put in "
            f"{change.path}/{_aside(change)}."
        )


def _files_of(store: Store, tree: str) -> tuple[dict[str, tuple[int, str]], list[str]]:
    """The mode and id of a git folder's stored files, and the names of the others."""
    listed = [] if store.missing([tree]) else listing(store.git, tree)
    files = {os.fsdecode(unquote_to_bytes(name)): (mode, id) for mode, id, name in listed}
    absent = store.missing(id for _, id in files.values())
    shareable = files.pop(SHAREABLE_CONFIG, None)
    lacking = sorted(name for name, (_, id) in files.items() if id in absent)
    if shareable and "config" in lacking:  # the store is from a backup
        files["config"] = shareable
    return {name: file for name, file in files.items() if file[1] not in absent}, lacking


def _once_back(store: Store, changes: list[Change], notes: list[str]) -> list[Change]:
    """What to do about the refs that had moved before their repository went."""
    staying = [c for c in changes if not c.after or _gained(store.git, c)]
    notes += (_stays(_split(c.path)[1], new=not c.after) for c in staying)
    return [change for change in changes if change not in staying]


def _plan_refs(
    store: Store,
    folder: str,
    git_folder: str,
    changes: list[Change],
    done: Restoration,
    *,
    redo: bool,
) -> None:
    if not (found := refs.read(f"{folder}/{git_folder}")):
        lost = (change.path for change in changes if change.after)
        done.left |= dict.fromkeys(lost, "The repository is gone, and so is")
        return
    git, now, staying, index = _git(folder, git_folder), dict(found.refs), set(), []
    readable = reading(git, store.objects)
    for change in changes:
        name = _split(change.path)[1]
        present = now.get(name, "")
        if name == "index":
            index.append(change)
        elif present == change.after or (name.startswith("refs/remotes/") and present):
            continue
        elif name == "HEAD" and present != change.before:
            raise ToolError(
                f"The request went from {_place(change.after)} to {_place(change.before)}, and now "
                f"{_place(present)} is checked out. Nothing was changed. Switch back first."
            )
        elif name == "HEAD" and (moved := _moved_since(git, found.refs, change, changes)):
            _check_grew_from(git, now, change, changes, moved)
            stays = "it" if moved == present else _place(present)
            done.notes.append(f"{_place(moved)} has changed since, so {stays} stays checked out.")
        elif not redo and name != "HEAD" and (not change.after or _gained(readable, change)):
            if present and name not in staying:
                staying.add(name)
                done.notes.append(_stays(name, new=not change.after))
        elif present != change.before:
            done.left[change.path] = f"It has moved again since (it was at {change.after[:12]}):"
        elif _is_id(change.after) and not _has(readable, change.after[:40]):
            done.left[change.path] = "No copy was kept of the commits of"
        else:
            now[name] = change.after
            left_at = tip_of(present, found.refs) if name == "HEAD" else None
            done.changes.append(replace(change, left_at=left_at))
    if index and now.get("HEAD", "").removeprefix("ref: ") not in staying:
        _plan_index(store, git, replace(index[0], after=index[-1].after), done)


def _moved_since(git: Git, now: dict[str, str], head: Change, changes: list[Change]) -> str | None:
    """The side of a switch, if either, whose commit no longer matches the recorded files."""
    if _has_moved_since(git, head.before, changes):
        return head.before
    branch = head.after.removeprefix("ref: ")
    known = [tip for c in changes if _split(c.path)[1] == branch for tip in (c.before, c.after)]
    if head.left_at is not None and tip_of(head.after, now) not in (known or [head.left_at]):
        return head.after
    return None


def _has_moved_since(git: Git, head: str, changes: list[Change]) -> bool:
    """Whether the branch that is checked out is no longer where the request left it."""
    tip = git.line("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1))
    if not tip or _is_id(head):
        return False
    branch = head.removeprefix("ref: ")
    left_at = [change.before for change in changes if _split(change.path)[1] == branch]
    if not left_at:
        log = (line.partition("\t") for line in text_of(git.folder / "logs/HEAD").splitlines())
        arrival = re.compile(f"checkout: .* to {re.escape(_place(head))}|{REFLOG_MESSAGE}")
        left_at = [ids[41:81] for ids, _, message in log if arrival.fullmatch(message)][-1:]
    return bool(left_at) and tip != left_at[0]


def _check_grew_from(
    git: Git, now: dict[str, str], head: Change, changes: list[Change], moved: str
) -> None:
    """Only on a new branch off the old one can the files go back without the switch."""
    branch, old = (value.removeprefix("ref: ") for value in (head.before, head.after))
    is_new = any(_split(c.path)[1] == branch and not c.after for c in changes)
    start = head.left_at or now.get(old, old)
    if not (is_new and git.line("merge-base", start, "HEAD", ok=(0, 1, 128)) == start):
        raise ToolError(
            f"{_place(moved)} has changed since, so going from {_place(head.before)} to "
            f"{_place(head.after)} would mix the two. Nothing was changed. Use `git switch`."
        )


def _plan_index(store: Store, git: Git, change: Change, done: Restoration) -> None:
    """Only what is staged counts: git rewrites the file whenever it looks at the folder."""
    index = git.folder / "index"
    if not change.after or index.is_dir():
        return
    if store.missing((change.before, change.after)):
        done.notes.append(f"No copy was kept of {change.path}, so what is staged stays as it is.")
        return
    with store.scratch() as scratch, suppress(GitError):  # a command may have broken it
        versions = (change.before, "before"), (change.after, "after")
        store.check_out((version for version in versions if version[0]), scratch)
        before, after, now = (
            _staged(git, file) for file in (scratch / "before", scratch / "after", index)
        )
        if now == before != after and _lacks(store, git, _ids_in(after) - _ids_in(now)):
            done.notes.append("No copy was kept of all that was staged, so the index stays.")
        elif now == before != after:
            present = store.keep_files([index])[0] if index.is_file() else ""
            done.changes.append(replace(change, before=present))
        elif after not in (before, now):
            done.notes.append("What is staged has changed since, and stays: see `git status`.")


def _staged(git: Git, index: Path) -> bytes:
    return git.having(GIT_INDEX_FILE=index)("ls-files", "-z", "--stage", ok=(0, 128))


def _ids_in(staged: bytes) -> set[str]:
    """But for submodules' commits, which are in other repositories."""
    return {e[7:47].decode() for e in staged.split(b"\0")[:-1] if not e.startswith(b"16")}


def _lacks(store: Store, git: Git, ids: set[str]) -> bool:
    return b"missing" in git("cat-file", "--batch-check", stdin=one_per_line(store.missing(ids)))


def _restore_repository(store: Store, folder: str, change: Change) -> None:
    git_folder = Path(folder, as_path(change.path))
    files, _ = _files_of(store, change.after)
    aside = git_folder / _aside(change)
    if (
        change.before
        and not (aside / "HEAD").exists()
        and status_inside(folder, f"{change.path}/HEAD")
    ):
        aside.mkdir(exist_ok=True)
        for name in sorted(set(os.listdir(git_folder)) - {aside.name}, key="HEAD".__eq__):
            os.rename(git_folder / name, aside / name)
    with store.scratch() as versions:
        store.check_out({(id, id) for _, id in files.values()}, versions)
        for name in sorted(files, key="HEAD".__eq__):  # with HEAD, it is a repository again
            mode, id = files[name]
            place = Place(folder, f"{as_path(change.path)}/{name}")
            if name == "HEAD":
                for needed in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
                    (git_folder / needed).mkdir(parents=True, exist_ok=True)
            with open(versions / id, "rb") as content:
                if mode == LINK:
                    atomic.put_link(place, content.read(), job=name)
                else:
                    bits = 0o755 if mode == PROGRAM else 0o644
                    atomic.put(place, content, job=name, mode=bits, keep_links=False)


def _restore_ref(store: Store, git: Git, name: str, change: Change) -> None:
    value, log = change.after, ("-m", REFLOG_MESSAGE)
    if name == "index":
        with store.scratch() as scratch:
            store.check_out([(value, "index")], scratch)
            _bring(store, git, list(_ids_in(_staged(git, scratch / "index"))))
            atomic.save(git.folder / "index", (scratch / "index").read_bytes(), mode=0o644)
        return
    if _is_id(value):
        _bring(store, git, [value[:40]])
    if name.startswith(f"{refs.STASH}/"):
        _restore_stash(git, name.rpartition("/")[2], value)
    elif not value:
        git("update-ref", "--no-deref", "-d", name)
    elif _is_id(value):
        git("update-ref", "--no-deref", "--create-reflog", *log, name, value)
    else:
        git("symbolic-ref", *log, name, value.removeprefix("ref: "))


def _restore_stash(git: Git, id: str, value: str) -> None:
    entries = git.line("rev-list", "-g", refs.STASH, ok=(0, 128)).split()
    if value and id not in entries:
        if not entries:  # an expired one still has its ref, and git would then log no entry
            git("update-ref", "-d", refs.STASH)
        git("update-ref", "--create-reflog", "-m", value[41:] or REFLOG_MESSAGE, refs.STASH, id)
    elif not value and entries == [id]:
        git("update-ref", "-d", refs.STASH)
    elif not value and id in entries:
        git("reflog", "delete", "--updateref", "--rewrite", f"stash@{{{entries.index(id)}}}")


def _bring(store: Store, git: Git, ids: list[str]) -> None:
    """Gives the repository what these need, if `git gc` has taken it."""
    asked = one_per_line(ids)
    reach = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
    with suppress(GitError):
        git(*reach, stdin=asked)
        return
    readable = reading(git, store.objects)
    needed = readable("rev-list", "--objects", "--stdin", "--not", "--all", stdin=asked)
    pack = git.folder / git.line("rev-parse", "--git-path", "objects/pack/pack")
    readable("pack-objects", "-q", pack, stdin=needed)


def _gained(git: Git, wanted: Change) -> bool:
    """Whether the ref only moved forward, so that going back would drop commits."""
    if not (_is_id(wanted.before) and _is_id(wanted.after)) or "/refs/heads/" not in wanted.path:
        return False
    with suppress(GitError):
        return git.line("merge-base", wanted.after, wanted.before, ok=(0, 1)) == wanted.after
    return False


def _has(git: Git, id: str) -> bool:
    return not git.line("cat-file", "--batch-check", stdin=f"{id}\n".encode()).endswith("missing")


def _stays(name: str, *, new: bool) -> str:
    if name.startswith(f"{refs.STASH}/"):
        return "The new stash stays. `git stash drop` removes it."
    short = name.split("/", 2)[-1]
    if new:
        return f"The new {'branch' if name.startswith('refs/heads/') else 'ref'} {short} stays."
    return f"The new commits on {short} stay: only the files go back."


def _git(folder: str, git_folder: str) -> Git:
    path = Path(refs.folders_of(f"{folder}/{as_path(git_folder)}")[0])
    if not status_inside(folder, as_path(git_folder)) or path.is_symlink():
        raise ToolError(f"{git_folder} is no longer a repository of this folder.")
    return Git(path, GIT_DIR=path)


def _split(path: str) -> tuple[str, str]:
    """A git folder, and the name of a ref or a file in it."""
    start = f"/{path}".index("/.git/")
    at = path.find("/refs/", start)
    if at < 0:
        at = path.rindex("/")
    return path[:at], path[at + 1 :]


def _place(head: str) -> str:
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:12]


def _is_id(value: str) -> bool:
    return bool(value) and not value.startswith("ref: ")


def _aside(change: Change) -> str:
    return f"replaced-{change.after[:8]}"
