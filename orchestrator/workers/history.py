"""A project's history for a clone: its commits, tags and folders, but not its old files' contents.

That is what `git describe` and `git log` read. An old version of a file may hold a secret that
nobody remembers, so it never travels. Everything here blocks.

It travels as one commit of orq's, whose files are git packs. Those of the user's own commits are
added to for as long as the project has colleagues, so that each is pushed once.
"""

import os
from pathlib import Path

import msgspec

from orchestrator.workers.transport import GitTransport
from orchestrator.workers.wire import Version
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, joined
from tools.history.names import FILE
from tools.history.store import Store, listing
from tools.history.worktrees.record import exists, git_in, read, resolve

BATCH = 5000  # objects read at once
SUBMODULE = 0o160000
ABOUT, OWN_PACK = "about.json", "own.pack"


class About(msgspec.Struct):
    head: str
    tags: dict[str, str]
    packed: list[str]  # all that the shared packs lead to
    shallow: str


def base_of(folder: str) -> str:
    """The user's commit that a worktree started from. Empty if there is none."""
    return read(folder).base if exists(folder) else ""


def publish(
    transport: GitTransport, folder: str, project: str, files: str, secrets: tuple[str, ...]
) -> Version | None:
    """`files` is the commit that the clone is made from. None if there is nothing safe to send."""
    base, git = base_of(folder), git_in(layout.of(folder).own)
    if not (base and (head := resolve(git, "HEAD"))):
        return None
    lines = git.line(
        "for-each-ref", "--merged", head, "--format=%(refname) %(objectname)", "refs/tags"
    )
    tags = {line[:-41]: line[-40:] for line in lines.splitlines()}
    store, ref = transport.store, f"refs/orq/{project}/history"
    with store.locked(ref, "publish"):
        tip = transport.tip(ref)
        entries = (
            [entry for entry in listing(store.git, tip) if entry[2] != OWN_PACK] if tip else []
        )
        packed = _about(store, tip).packed if tip else []
        new = sorted({base, *tags.values()}.difference(packed))
        present = _present(git, packed)
        shared = _objects(git, new, present)
        own = _objects(git, [head], [*present, *new])
        if _holding(git, [*shared, *own], secrets):
            return None
        own += _versions_at(git, head, {id for _, id, _ in listing(store.git, files)}, secrets)
        if shared:
            entries.append((FILE, _pack(git, store, shared), f"{len(entries)}.pack"))
        shallow = layout.text_of(layout.of(folder).own / "shallow")
        about = msgspec.json.encode(About(head, tags, [*packed, *new], shallow))
        entries = [entry for entry in entries if entry[2] != ABOUT]
        entries.append((FILE, store.git.line("hash-object", "-w", "--stdin", stdin=about), ABOUT))
        entries.append((FILE, _pack(git, store, own), OWN_PACK))
        version = Version(ref, transport.commit(store.tree(entries), tip))
        transport.push(version)
    return version


def install(store: Store, folder: str, commit: str) -> None:
    """Only for a clone in which no command has run yet, since it trusts that repository."""
    about, own = _about(store, commit), Path(folder, ".git")
    git = Git(folder, GIT_DIR=own, GIT_WORK_TREE=folder)
    if about.shallow:
        (own / "shallow").write_text(about.shallow)
    # Git then takes the missing versions as a partial clone's, and not as damage.
    git("config", "remote.orq.promisor", "true")
    git("config", "remote.orq.partialclonefilter", "blob:none")
    for _, id, name in listing(store.git, commit):
        if name != ABOUT:
            git("index-pack", "--stdin", "--promisor", stdin=store.git("cat-file", "blob", id))
    refs = {"HEAD": about.head} | about.tags
    lines = "".join(f"update {name} {id}\n" for name, id in refs.items())
    offline = git.having(GIT_NO_LAZY_FETCH="1")
    offline("update-ref", "--stdin", stdin=os.fsencode(lines))
    offline("read-tree", about.head)
    found = offline.line("rev-list", "--objects", "--no-walk", "--missing=print", about.head)
    missing = {line[1:] for line in found.splitlines() if line.startswith("?")}
    absent = [path for _, id, path in listing(git, about.head) if id in missing]
    offline("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(absent))
    offline("update-index", "-q", "--refresh", ok=(0, 1))


def _about(store: Store, commit: str) -> About:
    return msgspec.json.decode(store.git("cat-file", "blob", f"{commit}:{ABOUT}"), type=About)


def _present(git: Git, ids: list[str]) -> list[str]:
    """The user may have dropped commits that an earlier colleague started from."""
    lines = git.line("cat-file", "--batch-check", stdin=_lines(ids)).splitlines()
    return [line[:40] for line in lines if not line.endswith("missing")]


def _objects(git: Git, wanted: list[str], known: list[str]) -> list[str]:
    names = _lines([*wanted, *(f"^{id}" for id in known)])
    options = ("--objects", "--no-object-names", "--filter=blob:none", "--stdin")
    return git.line("rev-list", *options, stdin=names).split() if wanted else []


def _versions_at(git: Git, head: str, sent: set[str], secrets: tuple[str, ...]) -> list[str]:
    """The committed versions of files that have changed since, for `git diff`."""
    entries = [entry for entry in listing(git, head) if entry[0] != SUBMODULE]
    ids = {id for _, id, _ in entries} - sent
    ids -= {id for _, id, path in entries if is_secret_file(path)}
    present = _present(git, sorted(ids))
    return sorted(set(present) - _holding(git, present, secrets))


def _holding(git: Git, ids: list[str], secrets: tuple[str, ...]) -> set[str]:
    """The objects in which a secret is written."""
    needles, found = [os.fsencode(secret) for secret in secrets], set()
    for start in range(0, len(ids) if needles else 0, BATCH):
        data, at = git("cat-file", "--batch", stdin=_lines(ids[start : start + BATCH])), 0
        while at < len(data):
            body = data.index(b"\n", at) + 1
            id, _, size = data[at:body].split()
            at = body + int(size) + 1
            if any(data.find(needle, body, at) >= 0 for needle in needles):
                found.add(id.decode())
    return found


def _pack(git: Git, store: Store, ids: list[str]) -> str:
    with store.scratch() as scratch:
        name = git.line("pack-objects", "-q", scratch / "new", stdin=_lines(ids))
        return store.git.line("hash-object", "-w", "--no-filters", scratch / f"new-{name}.pack")


def _lines(names: list[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
