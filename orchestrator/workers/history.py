"""A project's history for a clone: its commits, tags and folders, but not its old files' contents.

That is what `git describe` and `git log` read. An old version of a file may hold a secret that
nobody remembers, so it travels only with `workers.whole_history`. Everything here blocks.

It travels as one commit of orq's, whose files are git packs. Those of the user's own commits are
added to for as long as the project has colleagues, so that each is pushed once.
"""

import os
from pathlib import Path

import msgspec

from orchestrator.workers.transport import GitTransport
from orchestrator.workers.wire import Version
from tools.files import secret_text
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, joined, one_per_line
from tools.history.names import FILE, as_text
from tools.history.store import Store, listing
from tools.history.worktrees.record import exists, git_in, read, resolve

BATCH = 1000  # objects read at once
ABOUT, OWN_PACK = "about.json", "own.pack"
# Tools compare with these, such as by `git diff origin/main...`.
TRUNKS = ("refs/heads/main", "refs/heads/master", "refs/remotes/*/main", "refs/remotes/*/master")


class About(msgspec.Struct):
    head: str
    packed: list[str]  # all that the shared packs lead to
    shallow: str
    refs: dict[str, str] = {}


def base_of(folder: str) -> str:
    """The user's commit that a worktree started from. Empty if there is none."""
    return read(folder).base if exists(folder) else ""


def publish(
    transport: GitTransport,
    folder: str,
    project: str,
    files: str,
    secrets: tuple[str, ...],
    *,
    whole: bool,
) -> tuple[Version | None, list[str]]:
    """`files` is the commit that the clone is made from. None if there is nothing safe to send.

    Also returns the committed secret files that the clone will lack.
    """
    base, git = base_of(folder), git_in(layout.of(folder).own)
    if not (base and (head := resolve(git, "HEAD"))):
        return None, []
    refs = _refs(git, head)
    store, ref = transport.store, f"refs/orq/{project}/{'whole-history' if whole else 'history'}"
    with store.locked(ref, "publish"):
        tip = transport.tip(ref)
        entries = (
            [entry for entry in listing(store.git, tip) if entry[2] != OWN_PACK] if tip else []
        )
        packed = _about(store, tip).packed if tip else []
        new = sorted({base, *refs.values()}.difference(packed))
        present = _present(git, packed)
        shared = _objects(git, new, present)
        own = _objects(git, [head], [*present, *new])
        if _holding(git, [*shared, *own], secrets):
            return None, []
        if whole:
            contents = set(_objects(git, new, present, with_files=True)).difference(shared)
            shared += contents - _holding(git, sorted(contents), secrets)
        sent = {id for _, id, _ in listing(store.git, files)}
        versions, withheld = _versions_at(git, head, sent, secrets, whole=whole)
        own += versions
        if shared:
            entries.append((FILE, _pack(git, store, shared), f"{len(entries)}.pack"))
        shallow = layout.text_of(layout.of(folder).own / "shallow")
        about = msgspec.json.encode(About(head, [*packed, *new], shallow, refs))
        entries = [entry for entry in entries if entry[2] != ABOUT]
        entries.append((FILE, store.git.line("hash-object", "-w", "--stdin", stdin=about), ABOUT))
        entries.append((FILE, _pack(git, store, own), OWN_PACK))
        version = Version(ref, transport.commit(store.tree(entries), tip))
        transport.push(version)
    return version, withheld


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
    refs = {"HEAD": about.head} | about.refs
    lines = "".join(f"update {name} {id}\n" for name, id in refs.items())
    offline = git.having(GIT_NO_LAZY_FETCH="1")
    offline("update-ref", "--stdin", stdin=os.fsencode(lines))
    offline("read-tree", about.head)
    found = offline.line("rev-list", "--objects", "--no-walk", "--missing=print", about.head)
    missing = {line[1:] for line in found.splitlines() if line.startswith("?")}
    files = listing(git, about.head)
    absent = [path for _, id, path in files if id in missing]
    # No snapshot has these, since their names are those of secret files.
    apart = [path for _, id, path in files if is_secret_file(path) and id not in missing]
    offline("checkout-index", "-q", "-z", "--stdin", stdin=joined(apart), ok=(0, 1))
    offline("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(absent))
    offline("update-index", "-q", "--refresh", ok=(0, 1))


def committed(folder: str, values: tuple[str, ...]) -> set[str]:
    """Those of the values that are written in the commit that a worktree started from."""
    if not (values and (base := base_of(folder))):
        return set()
    search = ("grep", "-h", "-o", "-a", "-F", "-f", "-", base)
    git = git_in(layout.of(folder).own)
    return set(git.line(*search, stdin=os.fsencode("\n".join(values)), ok=(0, 1)).split("\n"))


def _refs(git: Git, head: str) -> dict[str, str]:
    """The trunks, and the tags and branches on the way to `head`."""
    listed = git.given("for-each-ref", "--format=%(refname) %(objectname)")
    merged = listed.line("--merged", head, "refs/tags", "refs/heads", "refs/remotes")
    lines = f"{merged}\n{listed.line(*TRUNKS)}".splitlines()
    refs = {line[:-41]: line[-40:] for line in lines if line}
    return {n: id for n, id in refs.items() if not f"{n}/".startswith(layout.WORKTREE_BRANCHES)}


def _about(store: Store, commit: str) -> About:
    return msgspec.json.decode(store.git("cat-file", "blob", f"{commit}:{ABOUT}"), type=About)


def _present(git: Git, ids: list[str]) -> list[str]:
    """The user may have dropped commits that an earlier colleague started from."""
    lines = git.line("cat-file", "--batch-check", stdin=one_per_line(ids)).splitlines()
    return [line[:40] for line in lines if not line.endswith("missing")]


def _objects(git: Git, wanted: list[str], known: list[str], with_files: bool = False) -> list[str]:
    names = one_per_line([*wanted, *(f"^{id}" for id in known)])
    kinds = "--missing=allow-any" if with_files else "--filter=blob:none"
    options = ("--objects", "--no-object-names", kinds, "--stdin")
    return git.line("rev-list", *options, stdin=names).split() if wanted else []


def _versions_at(
    git: Git, head: str, sent: set[str], secrets: tuple[str, ...], *, whole: bool
) -> tuple[list[str], list[str]]:
    """The committed versions that are not among those `sent`, and the secret files left out."""
    files = {path: id for _, id, path in listing(git, head) if id not in sent}
    present = _present(git, sorted(set(files.values())))
    ids = set(present) - _holding(git, present, secrets)
    secret = {path: id for path, id in files.items() if is_secret_file(path)}
    if not whole:
        ids -= {id for path, id in secret.items() if id in ids and _may_hide(git, path, id)}
    return sorted(ids), [as_text(path) for path, id in secret.items() if id not in ids]


def _may_hide(git: Git, path: str, id: str) -> bool:
    """An `.npmrc` may only say how to install. In an `.env`, any name can hold a secret."""
    name, text = os.path.basename(path), git("cat-file", "blob", id).decode(errors="replace")
    if "env" in name.lower() or "vars" in name.lower() or "\0" in text:
        return True
    return bool(secret_text.spans(name, text))


def _holding(git: Git, ids: list[str], secrets: tuple[str, ...]) -> set[str]:
    """The objects in which a secret is written."""
    needles, found = [os.fsencode(secret) for secret in secrets], set()
    for start in range(0, len(ids) if needles else 0, BATCH):
        for id, body in git.bodies(ids[start : start + BATCH]):
            if any(needle in body for needle in needles):
                found.add(id)
    return found


def _pack(git: Git, store: Store, ids: list[str]) -> str:
    with store.scratch() as scratch:
        name = git.line("pack-objects", "-q", scratch / "new", stdin=one_per_line(ids))
        return store.git.line("hash-object", "-w", "--no-filters", scratch / f"new-{name}.pack")
