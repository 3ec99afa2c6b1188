"""The values that secret files have held. A command may have copied one into any other file."""

import os
from collections.abc import Iterable

from tools.files import secret_text
from tools.files.secrets import MIN_SECRET_CHARS, ordered
from tools.history.keeper import journal
from tools.history.store import Store

MAX_SECRET_FILE_BYTES = 1 << 20


def kept_secrets(store: Store, folders: Iterable[str]) -> tuple[str, ...]:
    """Blocking. Longest first."""
    versions = {
        (os.path.basename(path), entry.id)
        for folder in set(folders)
        for mark in journal.read(store.about(folder, "scan"))
        for path, entry in mark.files.items()
        if entry and entry.secret
    }
    stored = store.read((id for _, id in versions), MAX_SECRET_FILE_BYTES) if versions else {}
    values: set[str] = set()
    for name, id in versions:
        text = stored.get(id, b"").decode(errors="replace")
        for start, end in secret_text.spans(name, text):
            values.update(line.strip() for line in text[start:end].splitlines())
    return ordered(value for value in values if len(value) >= MIN_SECRET_CHARS)
