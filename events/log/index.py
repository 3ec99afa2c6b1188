"""The tables `agents` and `keys`, which index the events and can always be made again from them.

The index's version stands in the definition of `agents`, so it comes and goes with the table.
"""

import re
from collections.abc import Iterable

DEFINITIONS = "SELECT sql FROM sqlite_master WHERE tbl_name IN ('agents', 'keys') AND sql NOT NULL"
_VERSION = re.compile(r" /\* version (\S+) \*/")


def _definitions(version: str) -> list[str]:
    mark = f" /* version {version} */" if version else ""
    return [
        f"""CREATE TABLE agents ({mark}
    session TEXT, name TEXT, project TEXT, busy INTEGER, seq INTEGER, view BLOB,
    PRIMARY KEY (session, name)
)""",
        "CREATE INDEX agents_by_project ON agents (project)",
        "CREATE INDEX agents_by_seq ON agents (seq)",
        "CREATE INDEX agents_busy ON agents (session) WHERE busy",
        """CREATE TABLE keys (
    project TEXT, key TEXT, session TEXT, request INTEGER, PRIMARY KEY (project, key)
) WITHOUT ROWID""",
    ]


def create(version: str = "") -> str:
    """A script that leaves an empty index, which the daemon then fills from the events."""
    drop = ["DROP TABLE IF EXISTS agents", "DROP TABLE IF EXISTS keys"]
    return ";\n".join(["BEGIN IMMEDIATE", *drop, *_definitions(version), "COMMIT;"])


def version_in(definitions: Iterable[tuple[str]]) -> str | None:
    """From the rows of `DEFINITIONS`. None if a table is missing or has another shape."""
    found = {sql for (sql,) in definitions}
    mark = _VERSION.search("".join(found))
    version = mark[1] if mark else ""
    return version if found >= set(_definitions(version)) else None
