"""`orq backup`: the log, with the store, the worktrees and the settings as files inside it.

No key and no secret file's content gets in, nor into an export of one session.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import closing
from pathlib import Path
from typing import Any

import tomlkit

from events.blobs import blob_id
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from events.values import Change
from tools.files.secrets import is_secret_file, is_secret_name, secret_values
from tools.history import masks, reach, worktree
from tools.history.keeper.objects import secret_ids
from tools.history.store import Store, copy_objects
from tools.tool import ToolError
from tools.upkeep import logged, redact
from tools.upkeep.key_search import KeySearch
from tools.upkeep.secret_values import SecretValues

# Trust is not among them: it is given again where the backup is restored.
PLAIN_FILES = (
    *("canvas.json", "*.md", "agents/**/*", "commands/**/*", "skills/**/*"),
    *("projects/*/allow.txt", "projects/*/layout.json"),
    *("history/folders/*/scan/journal", "history/folders/*/scan/timeline"),
)
WORKTREES = "packed"  # the folder, in a backup, of what describes each worktree


def backup(
    home: Home, target: Path, env: Mapping[str, str], checksums: redact.Checksums
) -> list[str]:
    """Returns what was left out, in sentences."""
    with portable.backing_up(home.log, target) as copy:
        packing = _Packing(home, Store(copy.parent), secret_values(env))
        with closing(Reader(copy)) as reader:
            packing.versions(reader)
        packing.notes += redact.redact(copy, packing.keys.values, checksums)
        portable.attach(copy, packing.files())
    return packing.notes


def export(
    home: Home, session: str, target: Path, env: Mapping[str, str], checksums: redact.Checksums
) -> list[str]:
    """Returns what was left out, in sentences."""
    with portable.exporting(home.log, session, target) as copy:
        with closing(Reader(copy)) as reader:
            values = redact.known_values(
                Store(home.folder), [list(reader.events(session, damaged=[]))]
            )
        return redact.redact(copy, values.union(secret_values(env)), checksums)


class _Packing:
    def __init__(self, home: Home, carrier: Store, keys: Iterable[str]) -> None:
        self.home, self.carrier, self.store = home, carrier, Store(home.folder)
        self.keys = SecretValues(keys)
        self.search = KeySearch(self.keys, carrier)
        self.notes: list[str] = []
        self.settings = self._settings()

    def versions(self, reader: Reader) -> None:
        changes = list(logged.changes(reader))
        roots = reach.in_changes(changes) | reach.unstaged(self.store, changes)
        places = reach.places(self.store)
        for place in places:
            roots |= reach.in_snapshots(place)
        found = reach.reached(self.store, roots)
        named = reach.in_changes(c for c in changes if c.secret or is_secret_file(c.path))
        named |= {id: path for id, path in found.items() if is_secret_file(path)}
        versions = masks.secret_versions(places) | {(path, id) for id, path in named.items()}
        self.keys.add(masks.values_in(self.store, versions))
        sessions = (list(reader.events(id, damaged=[])) for id in reader.sessions())
        self.keys.add(redact.known_values(self.store, sessions))
        secret = (secret_ids(self.store.path) | {id for _, id in versions}) - {blob_id(b"")}
        wanted = found.keys() - secret - self._secret_histories(changes, found)
        keyed = self.search.holders(self.store, wanted)
        self._note_keys("Versions of", {found[id] or "a file" for id in keyed})
        needed = sum(self.store.disk_sizes(wanted).values())
        if 2 * needed > shutil.disk_usage(self.carrier.path).free:
            raise ToolError(
                f"That disk is too full: the backup takes {2 * needed / 1e6:,.0f} MB to make."
            )
        if lines := [f"{id} {found[id]}".replace("\n", " ") for id in wanted - keyed]:
            copy_objects(self.store.git, self.carrier.git, "\n".join(lines))

    def files(self) -> Iterator[tuple[str, Path | bytes]]:
        yield "home", os.fsencode(self.home.folder)
        if self.settings is not None:
            yield self.home.settings.name, self.settings
        for folder in worktree.folders(self.home.folder):
            try:
                packed = worktree.pack(folder, self.carrier, self._withheld)
            except ToolError as error:
                self.notes.append(f"The worktree {folder} cannot be read, and is left out: {error}")
            else:
                yield f"{WORKTREES}/{Path(folder).name}", packed
        for file in (file for pattern in PLAIN_FILES for file in self.home.folder.glob(pattern)):
            name = str(file.relative_to(self.home.folder))
            if not file.is_file() or is_secret_file(name):
                continue
            if self.keys.are_in(file.read_bytes()):
                self._note_keys("The file", {name})
            else:
                yield name, file
        for file in self.carrier.objects.glob("*/*"):
            yield str(file.relative_to(self.carrier.home)), file

    def _withheld(self, store: Store, files: list[worktree.File]) -> set[str]:
        keyed = self.search.holders(store, {id for _, id, _ in files})
        paths = {path for _, id, path in files if id in keyed}
        self._note_keys("In a worktree,", paths)
        return paths

    def _secret_histories(self, changes: list[Change], found: reach.Names) -> set[str]:
        """A deleted repository's files are compressed, so what its commits hold is looked at."""
        left_out = set()
        for tree, path in {c.before: c.path for c in changes if c.kind == "repository"}.items():
            if tree in found and (parts := self.search.secret_history(self.store, tree)):
                left_out |= parts
                self._note_keys("The deleted repository", {path})
        return left_out

    def _note_keys(self, what: str, paths: set[str]) -> None:
        if paths:
            self.notes.append(f"Left out for holding a key: {what} {', '.join(sorted(paths))}")

    def _settings(self) -> bytes | None:
        if not self.home.settings.exists():
            return None
        try:
            document = tomlkit.parse(self.home.settings.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            self.notes.append(f"{self.home.settings} cannot be read, and is left out: {error}")
            return None
        if dropped := list(self._drop_keys(document, "")):
            self.notes.append(f"Settings left out for holding a key: {', '.join(dropped)}")
        return tomlkit.dumps(document.unwrap()).encode()  # a comment may hold an old key

    def _drop_keys(self, table: MutableMapping[str, Any], prefix: str) -> Iterator[str]:
        for name, value in list(table.items()):
            if isinstance(value, MutableMapping):
                yield from self._drop_keys(value, f"{prefix}{name}.")
                continue
            texts = value if isinstance(value, list) else [value]
            text = " ".join(text for text in texts if isinstance(text, str))
            variable = name.upper().replace("-", "_") if isinstance(value, str) else "LIST"
            found = secret_values({variable: text}) if "${" not in text else ()
            flagged = name == "args" and any(_is_secret_flag(str(word)) for word in texts)
            if found or flagged or self.keys.are_in(os.fsencode(text)):
                self.keys.add(found)
                del table[name]
                yield prefix + name


def _is_secret_flag(word: str) -> bool:
    return word.startswith("-") and is_secret_name(word.partition("=")[0].replace("-", "_"))
