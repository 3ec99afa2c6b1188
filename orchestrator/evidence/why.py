"""`orq why`: follows a line back through a file's logged versions, to the change that added it."""

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from events import kinds as e
from events.blobs import blob_id
from events.home.paths import Home
from events.log.reader import Reader
from events.names import key
from orchestrator.errors import BadInput, Unknown
from orchestrator.evidence import changed, reflog
from orchestrator.evidence.changed import Changed
from orchestrator.evidence.lines import Lines, lines_of, place_in, rewritten_from
from orchestrator.evidence.steps import cause_of, commands_of, run_of, step_before_hook
from orchestrator.history.past import Past
from projections.views.changes import Entry
from projections.views.display import count
from projections.wire.evidence import Author, Origin, Run
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.names import as_path, as_text
from tools.history.store import Store

MAX_FILE_BYTES = 8 << 20
VERSIONS_AT_ONCE = 32  # read from the store with one call of git
MAX_RENAME_SOURCES = 50
MAX_COMMITS_SEARCHED = 300  # for the user's own renames
MAX_CHECKS = 10
MAX_RIVALS = 10
MAX_SOURCE_LINES = 200


class _Line(NamedTuple):
    text: Lines
    number: int  # from 0

    def within(self, other: Lines) -> "_Line | None":
        place = place_in(other, self.text, self.number)
        return None if place is None else _Line(other, place)


def why(
    reader: Reader, home: Home, sessions: Container[str], root: str, path: str, number: int
) -> Origin:
    """Blocking. `path` is from `root`, a checkout of the project that has those `sessions`."""
    data = _read(root, path)
    text = lines_of(data)
    if number > len(text):
        raise BadInput(f"{path} has {count(len(text), 'line')}.")
    search, line = _Search(reader, home, sessions), _Line(text, number - 1)
    authors = (search.likeliest(root, name, line) for name in search.names(root, path, data))
    found = next(filter(None, authors), [])
    shown = data.split(b"\n")[number - 1].decode(errors="replace").rstrip()
    return Origin(path, number, shown, found[0] if found else None, len(search.unkept), found[1:])


def _read(root: str, path: str) -> bytes:
    file = Path(root, as_path(path))
    if is_secret_file(path):
        raise BadInput(f"{path} is a secret file, and orq does not follow its lines.")
    if not file.is_file():
        raise Unknown(f"There is no file {path} in {root}.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large to follow.")
    data = file.read_bytes()
    if b"\0" in data:
        raise BadInput(f"{path} is a binary file, and has no lines.")
    return data


class _Search:
    def __init__(self, reader: Reader, home: Home, sessions: Container[str]) -> None:
        self.reader, self.home, self.sessions = reader, home, sessions
        self.unkept: set[int] = set()
        self.past = lru_cache(4)(lambda id: Past(reader, str(home.folder), id))
        self.logged = lru_cache(VERSIONS_AT_ONCE)(self._logged)
        self.stored: dict[str, bytes | None] = {}
        self.set_aside: set[int] = set()  # changes in worktrees whose author is already known

    @cached_property
    def store(self) -> Store:
        return Store(self.home.folder)

    def names(self, root: str, path: str, data: bytes) -> Iterator[str]:
        """The file's path, then those that it had before the user moved it."""
        yield path
        same = (c for c in changed.leading_to(self.home, blob_id(data)) if self._is_ours(c))
        gone = (c.path for c in same if not os.path.lexists(Path(root, as_path(c.path))))
        yield from dict.fromkeys(n for n in (*gone, *_committed_names(root, path)) if n != path)

    def likeliest(self, root: str, path: str, line: _Line) -> list[Author]:
        """Agents in several worktrees may have written the line. More than one if nothing tells."""
        ranked: list[tuple[tuple[bool, int], Author]] = []
        began = 0.0  # what came before a worktree's request, in this folder, was gone by then
        while len(ranked) < MAX_RIVALS and (author := self.author(path, line)):
            past = self.past(author.session)
            folder = past.session.agents[author.agent].profile.folder
            if folder == root and author.at < began:
                break
            own = [x for x in past.entries if past.folder_of(x) == folder]
            versions = (x.change.after for x in reversed(own) if x.change.path == author.path)
            text = self._version(next(versions, "")) or []
            arrived = folder == root or _has_arrived(past, author, root)
            ranked.append(((not arrived, len(set(text) ^ set(line.text))), author))
            if folder == root:
                break
            began = past.session.requests[author.request].started_at
            self.set_aside |= {x.seq for x in own} | {author.seq}
        best = min((rank for rank, _ in ranked), default=None)
        return [author for rank, author in ranked if rank == best]

    def author(self, path: str, line: _Line, before: int | None = None) -> Author | None:
        """A version that lacks the line is passed over: it may be another worktree's."""
        history = [c for c in changed.of_path(self.home, path) if self._is_ours(c)]
        history = [c for c in history if before is None or c.seq < before]
        history = [c for c in history if c.seq not in self.set_aside]
        source = None  # the version that a copy was made of
        rivals: set[int] = set()
        for place, change in enumerate(history):
            if source not in (None, change.after) or change.seq in rivals:
                continue
            source = None
            after = self._version(change.after, history, place)
            found = line.within(after) if after else None
            earlier = self._version(change.before, history, place) if found else []
            if after is None or earlier is None:
                self.unkept.add(change.seq)
            elif found and (kept := found.within(earlier)):
                line = kept
            elif found:
                past = self.past(change.session)
                entry = next((x for x in past.entries if _is_entry(x, change)), None)
                rivals |= _not_integrated(past, entry) if entry else set()
                older = [c for c in history[place + 1 :] if c.seq not in rivals]
                if entry and (moved := self._moved_from(past, entry, found)):
                    return self.author(*moved, before=change.seq)
                if entry and not _only_copies(past, entry, older):
                    return _author(past, entry, self._step(past, entry, found), found.number + 1)
                if any(c.after == change.after for c in older):
                    source = change.after
        return None

    def _step(self, past: Past, entry: Entry, line: _Line) -> Entry:
        """The edit, if a hook only reformatted what that edit wrote."""
        if not (edit := step_before_hook(past, entry)):
            return entry
        before = self._version(edit.change.before) or []
        written = self._version(edit.change.after) or []
        sources = rewritten_from(written, line.text, line.number)
        is_new = any(place_in(before, written, n) is None for n in sources[:MAX_SOURCE_LINES])
        return edit if is_new else entry

    def _is_ours(self, change: Changed) -> bool:
        return change.session in self.sessions

    def _moved_from(self, past: Past, entry: Entry, line: _Line) -> tuple[str, _Line] | None:
        """A file that the same step removed, and that had the line."""
        if entry.change.before:
            return None
        step = (x.change for x in past.entries if x.seq == entry.seq and x.change.kind == "file")
        gone = [Changed(c.path, 0, "", c.before, "") for c in step if not (c.after or c.secret)]
        gone.sort(key=lambda change: change.before != entry.change.after)
        for place, change in enumerate(gone[:MAX_RENAME_SOURCES]):
            text = self._version(change.before, gone, place) or []
            is_alike = 2 * len(set(text) & set(line.text)) > len(set(line.text))
            if is_alike and (found := line.within(text)):
                return change.path, found
        return None

    def _version(self, id: str, history: Sequence[Changed] = (), place: int = 0) -> Lines | None:
        """None if it was not kept. The next few of `history` are read with it."""
        if not id:
            return []
        if (text := self.logged(id)) is not None:
            return text
        if id not in self.stored:
            soon = history[place : place + VERSIONS_AT_ONCE // 2]
            ids = {id, *(version for change in soon for version in (change.before, change.after))}
            self.stored = dict.fromkeys(ids) | self.store.read(ids, MAX_FILE_BYTES)
        data = self.stored[id]
        return None if data is None else lines_of(data)

    def _logged(self, id: str) -> Lines | None:
        data = self.reader.body(id)
        return None if data is None else lines_of(data)


def _is_entry(entry: Entry, change: Changed) -> bool:
    return entry.seq == change.seq and entry.change.path == change.path


def _has_arrived(past: Past, author: Author, root: str) -> bool:
    """Whether that step in a worktree was integrated since, or its branch merged."""
    chain = past.session.agents[author.agent].chain
    later = (x for x in past.entries if x.seq > author.seq and x.change.path == author.path)
    if any(past.folder_of(x) == root for x in later):
        return True
    names = {agent.name for agent in chain}
    saves = (x for x in past.events if isinstance(x, e.WorkSaved) and x.seq > author.seq)
    git = Git(root, GIT_DIR=layout.of(root).own)
    return any(
        git.line("merge-base", save.commit, "HEAD", ok=(0, 1, 128)) == save.commit
        for save in saves
        if save.commit and save.agent in names
    )


def _not_integrated(past: Past, entry: Entry) -> set[int]:
    """For an integration, the session's changes in other folders, which may be just alike."""
    call = cause_of(past, entry).call
    agents = past.session.agents.values()
    named = [a for a in agents if call.tool == "integrar" and key(a.name) == key(call.subject)]
    if not named:
        return set()
    own = {agent.profile.folder for agent in named[0].tree}
    return {other.seq for other in past.entries if past.folder_of(other) not in own}


def _only_copies(past: Past, entry: Entry, older: list[Changed]) -> bool:
    """An undo, an integration, or a command that wrote nothing new: `git stash pop`, `git pull`."""
    event = next(event for event in past.events if event.seq == entry.seq)
    if isinstance(event, e.FilesChanged):
        return event.why != "program"
    tool = cause_of(past, entry).call.tool
    is_known = any(entry.change.after in (change.before, change.after) for change in older)
    if tool == "ejecutar":
        return is_known or reflog.was_checked_out(past, entry)
    return tool == "integrar"


def _committed_names(root: str, path: str) -> list[str]:
    found = layout.of(root)
    with suppress(GitError):
        git = Git(root, GIT_DIR=found.own, GIT_WORK_TREE=root, GIT_LITERAL_PATHSPECS="1")
        recent = git.line("rev-list", f"--skip={MAX_COMMITS_SEARCHED}", "-1", "HEAD")
        form = ("--follow", "--name-only", "--format=", "-z", "--no-show-signature")
        commits = f"{recent}..HEAD" if recent else "HEAD"
        names = git.fields("log", *form, commits, "--", as_path(path))
        return list(map(as_text, names))
    return []


def _checks(past: Past, entry: Entry) -> list[Run]:
    """The later commands in the agent's folder, and in those above it once the file got there."""
    agents = past.session.agents
    above = {agent.profile.folder for agent in agents[entry.agent].chain}
    since: dict[str, int] = {}
    for other in past.entries:
        if other.seq >= entry.seq and other.change.path == entry.change.path:
            since.setdefault(past.folder_of(other), other.seq)
    return [
        run_of(request, ran)
        for request, ran in commands_of(past, entry.request.origin)
        if (folder := agents[request.agent].profile.folder) in above
        if ran.seq > since.get(folder, ran.seq)
    ]


def _author(past: Past, entry: Entry, step: Entry, number: int) -> Author:
    request, origin, cause = entry.request, entry.request.origin, cause_of(past, step)
    steers = [
        event.text
        for event in past.events
        if isinstance(event, e.NoteAdded) and event.steer and origin.seq < event.seq < entry.seq
        if event.agent in (origin.agent, entry.agent)
    ]
    return Author(
        session=past.session.id,
        agent=entry.agent,
        request=request.id,
        seq=entry.seq,
        at=entry.at,
        path=entry.change.path,
        line=number,
        tool=cause.call.tool,
        subject=cause.call.subject if cause.call.tool else "",
        observed=entry.change.observed or entry.change.background,
        asked=[origin.text, *steers],
        task=None if request is origin else request.text,
        reason=cause.reason,
        status=request.result.status if request.result else None,
        answer=request.result.text if request.result else "",
        checks=_checks(past, entry)[-MAX_CHECKS:],
    )
