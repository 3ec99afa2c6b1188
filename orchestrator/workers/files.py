"""A folder as a tree of the store, and back. Everything here blocks."""

import os
from collections.abc import Container
from hashlib import sha256

from events.values import Change
from orchestrator.workers.transport import place
from tools.files.secrets import is_secret_file
from tools.history import merge, worktree
from tools.history.names import as_path, as_text
from tools.history.scan import UNLISTED, Scan
from tools.history.store import Store, differences, listing
from tools.tool import ToolError


class Blocked(ToolError):
    """All landed but some files, which never will."""


def tree_of(store: Store, folder: str, earlier: str = "") -> str:
    """Every file whole, but for the ignored and the secret ones.

    A file of the tree `earlier` that only left git's view stays, or the other side deletes it.
    """
    index = place(store) / sha256(os.fsencode(folder)).hexdigest()[:16]
    with store.locked(folder, "remote"):
        index.mkdir(parents=True, exist_ok=True)
        env = worktree.sender_env(store, folder)
        scan = Scan(store, folder, index, env, store.objects)
        tree = scan.run().tree
        changes = [] if earlier in ("", tree) else differences(store.git, earlier, tree)
        if all(change.after for change in changes):
            return tree
        unlisted = scan.git.fields(*UNLISTED)
    kept = worktree.only_hidden(folder, changes)
    kept += worktree.only_moved(store.git, folder, changes, unlisted)
    if kept:
        return store.tree(((c.mode_before, c.before, as_path(c.path)) for c in kept), over=tree)
    return tree


def without(store: Store, tree: str, secrets: tuple[str, ...]) -> tuple[str, list[str]]:
    """The tree without the files whose name or content holds a secret, and their paths."""
    if not secrets:
        return tree, []
    lines = (max(secret.splitlines(), key=len) for secret in secrets)
    search = ("grep", "-l", "-z", "-F", "-f", "-", tree)
    found = store.git.fields(*search, stdin=os.fsencode("\n".join(lines)), ok=(0, 1))
    paths = {name.removeprefix(f"{tree}:") for name in found}
    paths |= {path for *_, path in listing(store.git, tree) if any(s in path for s in secrets)}
    if paths:
        tree = store.tree(((0, "", path) for path in paths), over=tree)
    return tree, sorted(map(as_text, paths))


def land(store: Store, folder: str, before: str, after: str, spare: Container[str] = ()) -> None:
    """Gives the folder what changed between two trees. Doing it again changes nothing.

    Where the folder has a conflicting change of its own, `after` wins; the store keeps the other.
    """

    def wanted(start: str) -> list[Change]:
        changes = differences(store.git, start, after)
        return [c for c in changes if c.path not in spare and not is_secret_file(c.path)]

    if not (changes := wanted(before)):
        return
    try:
        merge.apply(store, folder, changes)
    except merge.Conflict as conflict:
        forced = [c for c in wanted(tree_of(store, folder)) if c.path in conflict.paths]
        changes = [c for c in changes if c.path not in conflict.paths] + forced
        try:
            merge.apply(store, folder, changes)
        except merge.Conflict as blocked:
            merge.apply(store, folder, [c for c in changes if c.path not in blocked.paths])
            raise Blocked(
                "These files were not recorded, since ignored or secret ones are in their way: "
                f"{', '.join(blocked.paths)}. Give them other names."
            ) from None
