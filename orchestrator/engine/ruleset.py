"""The version of the rules, which every logged input carries.

It is a hash of their source and of all that they import, so nobody has to remember to raise it.
It is taken at import, because the files may be upgraded under a running daemon.
"""

from hashlib import sha256
from pathlib import Path

INSTALLED = Path(__file__).parents[2]
SOURCES = (
    "orchestrator/rules/**/*.py",
    "orchestrator/errors.py",
    "projections/state/**/*.py",
    "projections/views/display.py",
    "projections/views/worktrees.py",
    "projections/wire/api.py",
    "events/*.py",
)
VERSION_CHARS = 8


def sources(root: Path) -> list[Path]:
    return [path for pattern in SOURCES for path in sorted(root.glob(pattern))]


def version_of(root: Path) -> str:
    digest = sha256()
    for path in sources(root):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:VERSION_CHARS]


RULESET = version_of(INSTALLED)
