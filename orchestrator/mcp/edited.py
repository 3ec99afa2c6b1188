"""Code that agents changed since the user last ran `orq trust`. All of it blocks.

The log has the changes to a project's source. It follows neither dependencies nor what is built,
so a file counts too if it changed while an agent was at work.
"""

import math
import os
import re
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from events.blobs import blob_id
from events.home.paths import Home
from events.log import find
from events.log.reader import Reader
from events.words import some
from orchestrator.settings import trust
from tools.history.names import as_path
from tools.shell.outside import allows_outside
from tools.shell.project_code import Reach

_CODE = re.compile(
    r"\.(py|pth|[cm]?[jt]sx?|node|so|wasm|sh|bash|rb|pl|pm|php|go|rs|c|h|java|kt|kts|class|jar|cs"
    r"|csproj|exs?|lua|mk|nix|toml|cfg|ini|gradle|npmrc|envrc)$"
    r"|(^|/)(\.?bin/[^/]+|(GNUm|[Mm])akefile|[Jj]ustfile|Gemfile|Rakefile|go\.mod|pom\.xml"
    r"|(package|composer|deno)\.jsonc?|(Taskfile|(docker-)?compose|\.yarnrc)\.ya?ml)$"
)
_SKIPPED = re.compile(r"\.git|__pycache__|\.\w*cache|\.vite(-temp)?")
_EVENTS = "FROM events WHERE session = ? AND json_valid(CAST(data AS TEXT))"
_CHANGES = f"""
SELECT seq, json_extract(value, '$.path'), coalesce(json_extract(value, '$.before'), '')
FROM (
    SELECT seq, CAST(data AS TEXT) AS data {_EVENTS} AND type IN ('tool_returned', 'files_changed')
), json_each(data, '$.changes')
WHERE json_extract(data, '$.at') > ? AND json_extract(value, '$.kind') IS NULL
"""
_REQUESTS = f"""
SELECT json_extract(CAST(data AS TEXT), '$.request'), json_extract(CAST(data AS TEXT), '$.at'), type
{_EVENTS} AND type IN ('request_started', 'result_returned') ORDER BY seq
"""


def withholds(
    home: Home, project: str, what: str, reach: Reach, allow: Iterable[str]
) -> str | None:
    """Why a line of the user's may not start unasked. Requests warn of it until `orq trust`."""
    patterns = () if allows_outside(allow, reach.line) else reach.patterns
    changed = by_agents(home, project, patterns, reach.folder)
    why = f"{what} may run code that agents changed: {some(changed)}" if changed else None
    trust.await_review(home, project, what, why)
    return why


def by_agents(
    home: Home, project: str, patterns: Collection[str], folder: str | None = None
) -> list[str]:
    """Those in `folder`, the project or a worktree, that match one of `patterns` from its root."""
    if not (patterns and home.log.exists()):
        return []

    def matters(path: str) -> bool:
        is_code = path in patterns or bool(_CODE.search(path))
        return is_code and any(fnmatchcase(path, one) for one in patterns)

    since = trust.reviewed_at(home, project)
    with closing(Reader(home.log)) as reader:
        sessions = {agent.session for agent in find.agents(reader, project)}
        changes = [row for id in sessions for row in reader.query(_CHANGES, (id, since))]
        spans = [span for id in sessions for span in _at_work(reader, id) if span[1] > since]
    reviewed = {as_path(path): before for _, path, before in sorted(changes, reverse=True)}
    logged = [
        p
        for p in reviewed
        if matters(p) and _version(folder or project, p) not in ("", reviewed[p])
    ]
    if logged or not spans:
        return sorted(logged)
    edges = _edges([(max(start, since), end) for start, end in spans])
    files = (path for path in _files(project) if matters(path) and path not in reviewed)
    return sorted(path for path in files if bisect(edges, _changed_at(project, path)) % 2)


def _at_work(reader: Reader, session: str) -> Iterator[tuple[float, float]]:
    open: dict[int, float] = {}
    for request, at, type in reader.query(_REQUESTS, (session,)):
        if type == "request_started":
            open[request] = at
        elif request in open:
            yield open.pop(request), at
    yield from ((start, math.inf) for start in open.values())


def _edges(spans: list[tuple[float, float]]) -> list[float]:
    """Starts and ends by turns, with no overlap."""
    edges: list[float] = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(end, edges[-1])
        else:
            edges += start, end
    return edges


def _files(project: str) -> Iterator[str]:
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if not _SKIPPED.fullmatch(name)]
        yield from (f"{folder}/{name}"[len(project) + 1 :] for name in names)


def _changed_at(project: str, path: str) -> float:
    with suppress(OSError):
        return os.lstat(f"{project}/{path}").st_ctime
    return 0


def _version(project: str, path: str) -> str:
    with suppress(OSError):
        if (file := Path(project, path)).is_file():
            return blob_id(file.read_bytes())
    return ""
