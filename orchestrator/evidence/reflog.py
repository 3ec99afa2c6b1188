"""How a command moved HEAD. Git's reflog tells a commit that it checked out from one it made."""

import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.history.past import Past
from projections.views.changes import Entry
from tools.git import layout
from tools.history.names import as_path
from tools.history.worktrees.record import git_in

_LINE = re.compile(r"^(\w{40}) (\w{40}) [^\t]*> (\d+) \S+\t(.*)", re.MULTILINE)
_TAKES_IN = ("checkout:", "pull", "merge ", "reset:", "rebase (start)")


class Move(NamedTuple):
    old: str
    new: str
    what: str


def during(past: Past, entry: Entry) -> list[Move]:
    """Blocking. Git notes whole seconds, so the refs that the step moved tell its own apart."""
    refs = [x.change for x in past.entries if x.seq == entry.seq and x.change.kind == "git"]
    if not refs:
        return []
    began = next((event.at for event in past.events if event.seq == entry.began), entry.at)
    text = layout.text_of(Path(layout.of(past.folder_of(entry)).own, "logs", "HEAD"))
    moves = [
        Move(old, new, what)
        for old, new, at, what in _LINE.findall(text)
        if int(began) <= int(at) <= entry.at
    ]
    starts, ends = [], []
    for ref in refs:
        old, new = (value.removeprefix("ref: refs/heads/") for value in (ref.before, ref.after))
        leaving = [n for n, m in enumerate(moves) if m.old == old or f" from {old} to " in m.what]
        coming = [n for n, m in enumerate(moves) if m.new == new or m.what.endswith(f" to {new}")]
        starts += [n for n in leaving if not coming or n <= coming[-1]][-1:]
        ends += coming[-1:]
    return moves[min(starts, default=0) : max(ends, default=-1) + 1]


def was_checked_out(past: Past, entry: Entry) -> bool:
    """Blocking. Whether a switch, pull or merge brought this version of the file."""
    git, path = git_in(layout.of(past.session.project).common), as_path(entry.change.path)

    def has_it(commit: str) -> bool:
        found = git.line("rev-parse", "-q", "--verify", f"{commit}:{path}", ok=(0, 1, 128))
        return found == entry.change.after

    first = next((m for m in during(past, entry) if has_it(m.new) and not has_it(m.old)), None)
    return first is not None and first.what.startswith(_TAKES_IN)
