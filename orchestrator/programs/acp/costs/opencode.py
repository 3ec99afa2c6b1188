"""OpenCode's own record of a conversation, for each model call's counts.

Over ACP it gives them only when a turn ends. The record is no public format: where it is not
understood, the cost stays an estimate.
"""

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from orchestrator.models.catalog import count
from orchestrator.programs.acp.reports import at

DATABASE_VARIABLE = "OPENCODE_DB"
_CALLS = """
SELECT id, json_extract(data, '$.tokens') FROM message
WHERE session_id = ? AND id > ? AND json_extract(data, '$.role') = 'assistant' ORDER BY id
"""


class Ledger:
    def __init__(self, env: Mapping[str, str], conversation: str) -> None:
        """Blocking. It follows the record from its present end."""
        data = env.get("XDG_DATA_HOME") or os.path.join(env.get("HOME", ""), ".local/share")
        path = Path(data, "opencode", env.get(DATABASE_VARIABLE) or "opencode.db").absolute()
        self._address, self._conversation, self._seen = f"{path.as_uri()}?mode=ro", conversation, ""
        self.read()

    def read(self) -> list[dict[str, int]]:
        """The counts of the model calls that have ended since the last reading."""
        calls = []
        with (
            suppress(sqlite3.Error, ValueError),
            closing(sqlite3.connect(self._address, uri=True, timeout=0)) as database,
        ):
            for id, text in database.execute(_CALLS, (self._conversation, self._seen)):
                tokens = at(json.loads(text or "{}"), dict) or {}
                cache = at(tokens, dict, "cache") or {}
                counts = {
                    "input_tokens": count(tokens, "input"),
                    "output_tokens": count(tokens, "output") + count(tokens, "reasoning"),
                    "cache_read_input_tokens": count(cache, "read"),
                    "cache_creation_input_tokens": count(cache, "write"),
                }
                if any(counts.values()):
                    self._seen = id
                    calls.append(counts)
        return calls
