"""One followed folder: its open calls, and whose work each change is.

A change goes to every call that is open, unless a tool has claimed its path. With no call open it
is nobody's, or perhaps that of a background command.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path

from msgspec.structs import replace

from events.values import Change
from tools.history.keeper import journal, refs
from tools.history.keeper.files import Difference, Files, borrowed_name
from tools.history.keeper.journal import Batch, Entry, Mark
from tools.history.keeper.outside import Outside
from tools.history.keeper.span import Span, loss_of, of_folder
from tools.history.keeper.wire import Begin, Clean, InUse, Seed
from tools.history.names import as_path

WATCHED = "watched"  # a file beside the journal, there while any call is open
# An idle folder is given up after about a hundred times as long as it takes to follow it again.
IDLE_SECONDS, IDLE_SECONDS_PER_FILE, MAX_IDLE_SECONDS = 10, 0.002, 900
FILES_PER_LISTING = 5  # what it costs to list a folder that is not kept


class Unrecorded(Exception):
    pass


class Folder:
    """One thread uses it at a time. An `owner` is whoever asks: a connection."""

    def __init__(self, root: str, store: Path, place: Path, seed: Seed, umask: int = 0o022) -> None:
        place.mkdir(parents=True, exist_ok=True)
        state = journal.resume(place)
        self.place, self._umask = place, umask
        self.files = Files(root, store, state.files, seed)
        self.spans: dict[str, Span] = {}
        self._repositories = state.repositories
        self._journaled = state.repositories
        # By folder that is not kept: the sessions that made it anew, while it holds nothing else.
        self._rebuilt: dict[str, set[str]] = {}
        self._outside = Outside()
        self._unjournaled: dict[str, Entry | None] = {}
        self._batches: list[Batch] = []  # these too are not in the journal yet
        self._claims: dict[tuple[object, int], set[str]] = {}
        self._unsure: dict[str, Span] = {}  # by agent: what its background commands may have done
        self._unwritten: dict[str, list[Change]] = {}  # results that the disk had no room for

    def first_look(self, clean: Callable[[], Clean]) -> None:
        self._batches, self._unjournaled = self.files.first_look(clean)
        self.files.walker.reshaped()
        self.files.walker.inside.look()
        self._read_repositories([p for p in self._unjournaled if ".git/" in p and refs.in_git(p)])

    @property
    def is_idle(self) -> bool:
        return not (self.spans or self._unsure or self._unwritten)

    def patience(self) -> float:
        """For how many seconds it is still followed, when nobody asks anything."""
        if self.spans:
            return inf
        if not self.is_idle or self._rebuilt:
            return MAX_IDLE_SECONDS
        size = len(self.files.known) + FILES_PER_LISTING * len(self.files.walker.inside)
        return min(IDLE_SECONDS + IDLE_SECONDS_PER_FILE * size, MAX_IDLE_SECONDS)

    def pause(self, forgotten: list[str]) -> None:
        """Before versions are deleted from the store."""
        theirs = tuple(f"{session}-" for session in forgotten)
        for spans in (self.spans, self._unsure):
            for key in [key for key, span in spans.items() if span.order.job.startswith(theirs)]:
                del spans[key]
        self._unwritten = {j: c for j, c in self._unwritten.items() if not j.startswith(theirs)}
        self.tick()
        if not self.is_idle:
            self._refresh()
        self.files.objects.sync()

    def add_needs(self, in_use: InUse) -> None:
        spans = (*self.spans.values(), *self._unsure.values())
        for path, entry in (*self.files.known.items(), *(e for s in spans for e in s.git_files)):
            if entry.id:
                in_use.versions[entry.id] = path
            else:
                in_use.borrowed.add(borrowed_name(path))
        for changes in (*self._unwritten.values(), *(span.so_far() for span in spans)):
            in_use.versions |= {id: c.path for c in changes for id in (c.before, c.after) if id}

    def resume(self) -> None:
        """The store has lost versions, and the journal may have been rewritten."""
        self.files.reopen_store()
        self._outside = Outside()
        state, known = journal.resume(self.place), self.files.known
        paths = state.files.keys() | known.keys()
        self._unjournaled = {p: known.get(p) for p in paths if known.get(p) != state.files.get(p)}
        self._batches, self._journaled = [], state.repositories
        if self.spans:
            with suppress(OSError):
                (self.place / WATCHED).touch()

    def begin(self, order: Begin, owner: object) -> None:
        self.abandon(order.job)
        self._unwritten.pop(order.job, None)
        self.snapshot(order.job)
        self.files.objects.sync()
        if order.background:  # the call that starts it is waited for like any other
            self.spans[f"{order.job}&"] = Span(order, owner, self._repositories)
            self._unsure.setdefault(order.agent, Span(order, None, self._repositories))
            order = replace(order, until=None, background=False)
        self.spans[order.job] = Span(order, owner, self._repositories)
        with suppress(OSError):
            (self.place / WATCHED).touch()

    def abandon(self, job: str) -> None:
        self.spans.pop(job, None)
        self.spans.pop(f"{job}&", None)

    def snapshot(self, job: str) -> None:
        self._refresh()
        self._write(job, None)

    def end(self, job: str) -> list[Change]:
        if job not in self.spans:
            return self._recall(job)
        self._refresh()
        span = self.spans.pop(job)
        if not self.spans:
            (self.place / WATCHED).unlink(missing_ok=True)
        changes = self._take(span.order.agent) + self._changes_of(span)
        if not self._write(job, changes):
            self._unwritten[job] = changes
        return changes

    def collect(self, agent: str) -> list[Change]:
        if agent not in self._unsure:
            return []
        self._refresh()
        return self._take(agent)

    def claim(self, paths: list[str], owner: object, token: int) -> None:
        self._refresh()
        self._claims[owner, token] = set(paths)
        if not paths:
            del self._claims[owner, token]
        if not self.spans:
            (self.place / WATCHED).unlink(missing_ok=True)

    def leave(self, owner: object) -> None:
        self._claims = {key: paths for key, paths in self._claims.items() if key[0] is not owner}
        for job, span in list(self.spans.items()):
            if span.owner is owner:
                span.owner = None
                if not span.order.until:
                    self.end(job)

    def tick(self) -> None:
        """Ends the calls whose commands have ended, whether or not a daemon is there to ask."""
        self.files.walker.listen()
        if not self.spans:
            self.files.release_deleted()
        for job, span in list(self.spans.items()):
            until = span.order.until
            abandoned = until and not span.owner and not os.path.exists(os.path.dirname(until))
            if not (abandoned or (until and os.path.exists(until))):
                continue
            if span.order.background:
                self._refresh()
                del self.spans[job]
            elif span.owner is None or span.overdue():
                self.end(job)

    def _take(self, agent: str) -> list[Change]:
        if not (span := self._unsure.pop(agent, None)):
            return []
        if any(s.order.background and s.order.agent == agent for s in self.spans.values()):
            self._unsure[agent] = Span(span.order, None, self._repositories)
        return [replace(c, background=True) for c in self._changes_of(span)]

    def _changes_of(self, span: Span) -> list[Change]:
        if not self.files.walker.inside.hears_all:
            self._rebuilt.clear()
        return span.changes(self.files, self._repositories) + span.losses(self._rebuilt)

    def _refresh(self) -> None:
        takers = [span for span in self.spans.values() if not span.order.background]
        waited_for = bool(takers)
        if not waited_for:
            agents = {span.order.agent for span in self.spans.values()}
            takers = [span for agent, span in self._unsure.items() if agent in agents]
        differences = self.files.refresh(in_call=bool(takers))
        claimed = set().union(*self._claims.values())
        for path, difference in differences.items():
            self._unjournaled[path] = difference.new
            if not waited_for:
                self._rebuilt.pop(path, None)
            if path not in claimed:
                for span in takers:
                    span.add(path, difference)
        for path, (old, new) in self.files.walker.reshaped().items():
            if (
                takers
                and path not in claimed
                and (change := of_folder(path, old, new, self._umask))
            ):
                for span in takers:
                    span.extend(change)
        for path, touch in self.files.walker.inside.look().items():
            if path in claimed or not waited_for:  # it may be a patch by hand
                self._rebuilt.pop(touch.area, None)
            if path not in claimed:
                for span in takers:
                    span.touch(path, touch)
        before = self._repositories
        self._read_repositories([path for path in differences if refs.in_git(path)])
        if waited_for:
            for span in self._unsure.values():
                span.skip(before, self._repositories)

    def _read_repositories(self, paths: list[str]) -> None:
        linked = (
            {".git"} if ".git" in self.files.known else set()
        )  # no event tells of what lies outside
        if not (paths or linked):
            return
        root, found = self.files.root, dict(self._repositories)
        replaced = {f for f in found if refs.identity(f"{root}/{as_path(f)}") != found[f].identity}
        for folder in refs.affected(found, paths) | replaced | linked:
            if repository := refs.read(f"{root}/{as_path(folder)}"):
                if repository.identity == refs.LINKED:
                    repository = self._outside.kept(self.files, repository)
                found[folder] = repository
            else:
                found.pop(folder, None)
        if found != self._repositories:
            self._repositories = found

    def _write(self, job: str, changes: list[Change] | None) -> bool:
        repositories = None if self._repositories == self._journaled else self._repositories
        try:
            mark = Mark(job, time.time(), self._unjournaled, repositories, changes, self._batches)
            journal.append(self.place, mark)
        except OSError:
            return False
        self._unjournaled, self._batches, self._journaled = {}, [], self._repositories
        return True

    def _recall(self, job: str) -> list[Change]:
        """The result of a call that has ended, or that an earlier keeper did not see end."""
        if job in self._unwritten:
            return self._unwritten[job]
        marks = journal.read(self.place)
        last = max((n for n, mark in enumerate(marks) if mark.job == job), default=None)
        if last is None:
            raise Unrecorded
        if (changes := marks[last].changes) is not None:
            return changes
        then = journal.fold(marks[: last + 1])
        self._refresh()
        span, now = Span(Begin(job, ""), None, then.repositories), self.files.known
        for path in then.files.keys() | now.keys():
            if then.files.get(path) != now.get(path):
                span.add(path, Difference(then.files.get(path), now.get(path)))
        unseen = self.files.walker.inside.changed_since(int(marks[last].at * 1e9))
        changes = span.changes(self.files, self._repositories)
        changes += (loss_of(area, is_folder=True, is_there=True) for area in unseen)
        # Nobody saw when it ended, so any of them may be the user's.
        changes = [replace(change, background=True) for change in changes]
        self._write(job, changes)
        return changes
