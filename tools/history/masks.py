"""The values that secret files have held. A command may have copied one into any other file."""

import os
from collections.abc import Iterable
from pathlib import Path

from tools.files import secret_text
from tools.files.secrets import MIN_SECRET_CHARS, is_secret_file, ordered
from tools.history.keeper import journal
from tools.history.store import Store

MAX_SECRET_FILE_BYTES = 1 << 20


def kept_secrets(store: Store, folders: Iterable[str]) -> tuple[str, ...]:
    """Blocking. Longest first."""
    return values_in(store, secret_versions(store.about(f, "scan") for f in set(folders)))


def secret_versions(places: Iterable[Path]) -> set[tuple[str, str]]:
    """The path and id of each in these folders' snapshots."""
    return {
        (path, entry.id)
        for place in places
        for mark in journal.read(place)
        for path, entry in mark.files.items()
        if entry and (entry.secret or is_secret_file(path))
    }


def values_in(store: Store, versions: set[tuple[str, str]]) -> tuple[str, ...]:
    stored = store.read((id for _, id in versions), MAX_SECRET_FILE_BYTES) if versions else {}
    values: set[str] = set()
    for path, id in versions:
        values |= values_of(path, stored.get(id, b"").decode(errors="replace"))
    return ordered(values)


def values_of(path: str, text: str) -> set[str]:
    """Line by line."""
    found = (text[start:end] for start, end in secret_text.spans(os.path.basename(path), text))
    lines = (line.strip() for value in found for line in value.splitlines())
    return {line for line in lines if len(line) >= MIN_SECRET_CHARS}
