"""`orq backup`: the log, with the store, the worktrees and the settings as files inside it.

No key and no secret file's content gets in. The log was masked as it was written.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import closing
from pathlib import Path
from typing import Any

import tomlkit

from events.codec import blob_id
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from tools.files.secrets import is_secret_file, is_secret_name, secret_values
from tools.history import reach, worktree
from tools.history.keeper import journal
from tools.history.keeper.objects import secret_ids
from tools.history.store import Store, copy_objects
from tools.tool import ToolError
from tools.upkeep import logged

MAX_SEARCHED_BYTES = 8 << 20  # a larger file is not searched for keys
BATCH_BYTES = 64 << 20
# Trust is not among them: it is given again where the backup is restored.
PLAIN_FILES = (
    *("canvas.json", "*.md", "agents/**/*", "commands/**/*", "skills/**/*"),
    *("projects/*/allow.txt", "projects/*/layout.json"),
    *("history/folders/*/scan/journal", "history/folders/*/scan/timeline"),
)
WORKTREES = "packed"  # the folder, in a backup, of what describes each worktree


def backup(home: Home, target: Path, env: Mapping[str, str]) -> list[str]:
    """Returns what was left out, in sentences."""
    with portable.backing_up(home.log, target) as copy:
        packing = _Packing(home, Store(copy.parent), secret_values(env))
        with closing(Reader(copy)) as reader:
            packing.versions(reader)
        portable.attach(copy, packing.files())
    return packing.notes


class _Packing:
    def __init__(self, home: Home, carrier: Store, keys: Iterable[str]) -> None:
        self.home, self.carrier, self.store = home, carrier, Store(home.folder)
        self.keys = {os.fsencode(key) for key in keys}
        self.notes: list[str] = []
        self.settings = self._settings()

    def versions(self, reader: Reader) -> None:
        changes = list(logged.changes(reader))
        roots = reach.in_changes(changes)
        secret = secret_ids(self.store.path)
        secret.update(reach.in_changes(c for c in changes if c.secret or is_secret_file(c.path)))
        for place in reach.places(self.store):
            roots |= reach.in_snapshots(place)
            entries = (item for mark in journal.read(place) for item in mark.files.items())
            secret.update(e.id for path, e in entries if e and (e.secret or is_secret_file(path)))
        found = reach.reached(self.store, roots)
        secret.update(id for id, name in found.items() if is_secret_file(name))
        wanted = found.keys() - (secret - {blob_id(b"")})
        keyed = self._with_keys(self.store, wanted)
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
            if any(key in file.read_bytes() for key in self.keys):
                self._note_keys("The file", {name})
            else:
                yield name, file
        for file in self.carrier.objects.glob("*/*"):
            yield str(file.relative_to(self.carrier.home)), file

    def _withheld(self, store: Store, files: list[worktree.File]) -> set[str]:
        keyed = self._with_keys(store, {id for _, id, _ in files})
        paths = {path for _, id, path in files if id in keyed}
        self._note_keys("In a worktree,", paths)
        return paths

    def _with_keys(self, store: Store, ids: set[str]) -> set[str]:
        sizes = store.sizes(ids) if self.keys else {}
        batches: list[list[str]] = [[]]
        room = BATCH_BYTES
        for id, size in sizes.items():
            if size <= MAX_SEARCHED_BYTES:
                if size > room:
                    batches.append([])
                    room = BATCH_BYTES
                batches[-1].append(id)
                room -= size
        keyed = set()
        for batch in filter(None, batches):
            bodies = store.git("cat-file", "--batch", stdin="\n".join(batch).encode())
            end = 0
            for id in batch:
                start = bodies.index(b"\n", end) + 1
                end = start + sizes[id] + 1
                if any(bodies.find(key, start, end) >= 0 for key in self.keys):
                    keyed.add(id)
        return keyed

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
            if found or flagged or any(key in os.fsencode(text) for key in self.keys):
                self.keys.update(map(os.fsencode, found))
                del table[name]
                yield prefix + name


def _is_secret_flag(word: str) -> bool:
    return word.startswith("-") and is_secret_name(word.partition("=")[0].replace("-", "_"))
