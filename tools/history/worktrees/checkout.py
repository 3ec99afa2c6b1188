"""Puts a worktree's first files in place: a commit's, then what its source has otherwise."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tools.files.secrets import is_secret_file
from tools.files.status import TEMPORARY, status, status_inside
from tools.git import changes, layout
from tools.git.run import Git, joined
from tools.history.names import as_path, git_mode
from tools.history.store import Store, differences
from tools.history.worktrees import index, lfs, repository
from tools.history.worktrees.record import Record


def looking_at(store: Store, source: str, env: Mapping[str, str]) -> Git:
    """Git in a checkout, with the user's rules and no filter. In a plain folder, all is new."""
    found = layout.of(source)
    ignore = layout.rule_files(source, env, trust_repository=True).ignore
    if not found.exists:
        git = Git(source, GIT_DIR=store.path, GIT_WORK_TREE=source)
        return git.given("-c", f"core.excludesFile={ignore}")
    git = Git(source, GIT_DIR=found.own, GIT_WORK_TREE=source, **layout.as_user(env))
    return git.given(*changes.without_filters(git))


def commit(store: Store, folder: str, record: Record) -> index.Listing:
    """Checks out the base, and tells the first snapshot which files it need not read."""
    git = repository.converting(folder, record)
    git("-c", "checkout.workers=0", "read-tree", "-u", "--reset", record.base)
    Path(folder, ".git", record.ref).parent.mkdir(parents=True, exist_ok=True)
    Path(folder, ".git", record.ref).write_text(f"{record.base}\n")
    listed = index.listing(git)
    unlike = [*listed.submodules, *listed.skipped, *filter(is_secret_file, listed.files)]
    if _may_convert(record, listed):
        sizes = store.seeing(Path(record.repository, "objects")).sizes(listed.files.values())
        unlike += (p for p, id in listed.files.items() if _size(folder, p) != sizes.get(id))
    with store.locked(folder, "commit") as place:
        shutil.copy2(f"{folder}/.git/index", place / "index")
        git.having(GIT_INDEX_FILE=place / "index").stage((0, "", path) for path in unlike)
    return listed


def changed(source: Git, base: str) -> list[str]:
    """The tracked paths that may be otherwise in the source than in that commit."""
    options = ("-z", "--name-only", "--no-renames", "--ignore-submodules=all")
    return source.fields("diff-index", *options, base, "--")


def untracked(store: Store, source: Git, env: Mapping[str, str], skip: list[str]) -> Iterator[str]:
    """Its new files, with all those of repositories inside it. `skip` are dependencies."""
    if store.home.is_relative_to(source.folder):
        skip = [*skip, str(store.home.relative_to(source.folder))]
    patterns = [f"--exclude=/{layout.literal_pattern(path)}" for path in skip]
    for path in source.fields("ls-files", "-z", "--others", "--exclude-standard", *patterns):
        if path.endswith("/"):
            yield from nested(store, str(source.folder), path[:-1], env)
        else:
            yield path


def nested(store: Store, source: str, path: str, env: Mapping[str, str]) -> Iterator[str]:
    """The files of a submodule, or of another repository inside the source."""
    found = status_inside(source, path)
    if not (found and stat.S_ISDIR(found.st_mode)):
        return
    git = looking_at(store, f"{source}/{path}", env)
    listed = index.listing(git)
    inner = [*listed.files, *untracked(store, git, env, [])]
    inner += (
        file for sub in listed.submodules for file in nested(store, str(git.folder), sub, env)
    )
    yield from (f"{path}/{file}" for file in inner)


def as_in_source(
    source: str, folder: str, record: Record, listed: index.Listing, dirty: set[str]
) -> list[str]:
    """Makes committed files what the user has on disk, where a filter or line ends set them apart.

    Returns those whose line ends it changed.
    """
    if not _may_convert(record, listed):
        return []
    git = repository.converting(folder, record)
    filtered = index.filters(git, record, listed.files)
    foreign = [path for path, name in filtered.items() if name != "lfs"]
    for path in filtered.keys() - foreign:
        file = Path(folder, path)
        if not file.is_symlink() and (content := lfs.content_of(file, record.origin)):
            shutil.copyfile(content, file)
    clean = (path for path in listed.files if path not in dirty and path not in filtered)
    resized = [p for p in clean if _size(source, p) not in (None, _size(folder, p))]
    copy(source, folder, (path for path in (*foreign, *resized) if status_inside(source, path)))
    git("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(foreign))
    git.stage(_forgetting_sizes(folder, listed, filtered.keys() - foreign))
    return resized


def copy(source: str, folder: str, paths: Iterable[str]) -> dict[str, bool]:
    """Makes those paths as they are in the source, secret ones aside. Says which now exist."""
    wanted = (path for path in paths if not (is_secret_file(path) or TEMPORARY in path))
    found = {path: status_inside(source, path) for path in wanted}
    kinds = (stat.S_IFREG, stat.S_IFLNK)
    exists = {path: bool(s and stat.S_IFMT(s.st_mode) in kinds) for path, s in found.items()}
    _remove(folder, exists)
    for path in filter(exists.get, exists):
        target = Path(folder, path)
        if os.path.realpath(target.parent) != str(target.parent):  # a link of the commit's
            exists[path] = False
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            shutil.rmtree(target)
        try:
            shutil.copy(f"{source}/{path}", target, follow_symlinks=False)
        except FileNotFoundError:  # it has just gone
            exists[path] = False
    return exists


def snapshot(store: Store, folder: str, record: Record, now: str, wanted: str) -> dict[str, bool]:
    """Takes the files from one snapshot to another. Says which of those that differ now exist."""
    found = [c for c in differences(record.git, now, wanted) if not is_secret_file(c.path)]
    exists = {as_path(change.path): bool(change.after) for change in found}
    _remove(folder, exists)
    with store.scratch() as scratch:
        git = Git(
            folder,
            GIT_DIR=store.path,
            GIT_WORK_TREE=folder,
            GIT_INDEX_FILE=scratch / "index",
            GIT_OBJECT_DIRECTORY=Path(record.repository, "objects"),
        )
        git.stage((c.mode_after, c.after, as_path(c.path)) for c in found if c.after)
        git("checkout-index", "--all", "--force")
    return exists


def _remove(folder: str, paths: Iterable[str]) -> None:
    for path in paths:
        found = status_inside(folder, path)
        if found and not stat.S_ISDIR(found.st_mode):
            os.unlink(f"{folder}/{path}")
            for parent in Path(path).parents[:-1]:
                with os.scandir(Path(folder, parent)) as entries:
                    if any(entries):
                        break
                Path(folder, parent).rmdir()


def _forgetting_sizes(
    folder: str, listed: index.Listing, paths: Iterable[str]
) -> Iterator[tuple[int, str, str]]:
    """Git takes a file of another size than it noted for a changed one, without reading it."""
    for path in paths:
        yield git_mode(os.lstat(f"{folder}/{path}").st_mode), listed.files[path], path


def _may_convert(record: Record, listed: index.Listing) -> bool:
    settings = layout.text_of(Path(record.repository, "config"))
    users = record.git.line("config", "core.attributesfile", ok=(0, 1))
    files = (users, f"{record.repository}/info/attributes")
    in_tree = any(path.endswith(".gitattributes") for path in listed.files)
    return in_tree or "autocrlf" in settings or any(map(os.path.isfile, files))


def _size(folder: str, path: str) -> int | None:
    found = status(f"{folder}/{path}")
    return found.st_size if found else None
