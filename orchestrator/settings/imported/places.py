"""Where other agent programs keep a user's own files."""

import os
from collections.abc import Mapping

# In a project, and in the home folder. Of two skills with one name, the earlier wins.
SKILL_FOLDERS = (".orq/skills", ".agents/skills", ".claude/skills", ".codex/skills")
COMMAND_FOLDERS = (".orq/commands", ".claude/commands")
MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}


def users(path: str, env: Mapping[str, str]) -> str | None:
    """The sender's `~/path`, if it is there."""
    top, _, rest = path.partition("/")
    folder = env.get(MOVED_BY.get(top, "")) or f"{env.get('HOME', '.')}/{top}"
    place = f"{folder}/{rest}"
    return place if os.path.isabs(place) and os.access(place, os.F_OK) else None
