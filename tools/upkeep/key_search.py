"""Which stored versions hold a key, or a value from a secret file."""

from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from tools.files.secrets import is_secret_file
from tools.git.run import GitError, one_per_line
from tools.history.store import Store, listing
from tools.upkeep.secret_values import SecretValues

BATCH_BYTES = 64 << 20  # read at once; a larger version is searched on the disk


class KeySearch:
    def __init__(self, keys: SecretValues, workspace: Store) -> None:
        self.keys, self._workspace = keys, workspace

    def holders(self, store: Store, ids: Iterable[str]) -> set[str]:
        sizes = store.sizes(ids) if self.keys else {}
        found = {id for id, size in sizes.items() if size > BATCH_BYTES and self._in(store, id)}
        for batch in _batches(sizes):
            found.update(id for id, body in store.git.bodies(batch) if self.keys.are_in(body))
        return found

    def secret_history(self, store: Store, tree: str) -> set[str]:
        """If the git folder in `tree` holds a secret file or a key: that tree and its objects."""
        files = [(id, unquote(name)) for _, id, name in listing(store.git, tree)]
        objects = [(id, name) for id, name in files if name.startswith("objects/")]
        with self._workspace.scratch() as scratch:
            unpacked = Store(scratch)
            try:
                store.check_out(objects, unpacked.path)
                has_secret = self._has_secret(unpacked)
            except GitError:  # what cannot be read cannot be vouched for
                has_secret = True
        return {tree, *(id for id, _ in objects)} if has_secret else set()

    def _has_secret(self, repository: Store) -> bool:
        """Also in what no branch leads to any more."""
        check = ("cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)")
        kinds = [line.split() for line in repository.git.line(*check).splitlines()]
        commits = one_per_line(id for id, kind in kinds if kind == "commit")
        shown = repository.git("rev-list", "--no-walk", "--format=%T", "--stdin", stdin=commits)
        trees = b"".join(line + b"\n" for line in shown.splitlines()[1::2])
        walk = ("rev-list", "--objects", "--missing=allow-any", "--stdin")
        names = repository.git.line(*walk, stdin=trees).split("\n")
        if any(is_secret_file(line[41:]) for line in names if line[41:]):
            return True
        return bool(self.holders(repository, (id for id, kind in kinds if kind == "blob")))

    def _in(self, store: Store, id: str) -> bool:
        with self._workspace.scratch() as scratch:
            store.check_out([(id, id)], scratch)
            with open(scratch / id, "rb") as file:
                return self.keys.are_in_file(file)


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    room = BATCH_BYTES
    for id, size in sizes.items():
        if size > BATCH_BYTES:
            continue
        if size > room:
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(id)
        room -= size
    if batch:
        yield batch
