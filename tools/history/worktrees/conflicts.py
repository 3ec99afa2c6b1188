"""What is done where a worktree's work and the receiving folder's files conflict."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Change
from tools.files.status import status_inside
from tools.history import merge
from tools.history.names import LINK, as_path
from tools.history.store import Store
from tools.history.undo import causes
from tools.history.worktrees import lines

MAX_SHOWN_CHARS = 8000
MAX_SIDE_LINES = 30
LABELS = ("yours", "base", "theirs")


class Conflicting(merge.Conflict):
    def __init__(self, shown: list[tuple[str, str]]) -> None:
        super().__init__(path for path, _ in shown)
        self._shown = shown

    def hunks(self, is_hidden: Callable[[str], bool]) -> str:
        """They are not masked."""
        parts, room = [text for path, text in self._shown if not is_hidden(path)], MAX_SHOWN_CHARS
        for number, part in enumerate(parts):
            room -= len(part)
            if room < 0:
                return "\n".join([*parts[:number], f"[{len(parts) - number} more are not shown]"])
        return "\n".join(parts)


class Settled(NamedTuple):
    changes: tuple[Change, ...]  # to the folder's present files
    by_hand: list[str]  # files whose conflicting lines the folder has already
    marked: list[str]
    skipped: list[str]  # no markers can show their conflict, so they stay as they are


def settle(store: Store, into: str, news: Sequence[Change], *, markers: bool) -> Settled:
    """Without `markers`, it raises `Conflicting` for what was not merged by hand."""
    try:
        return Settled(merge.plan(store, into, news), [], [], [])
    except merge.Conflict as conflict:
        if conflict.cause != causes.CONFLICTING:
            raise
        paths = set(conflict.paths)
    kept = [change for change in news if change.path not in paths]
    by_hand, marked, skipped, shown = [], [], [], []
    to_merge: list[tuple[Change, lines.Texts, Sequence[str]]] = []
    conflicting = {change.path: change for change in news if change.path in paths}
    for change, texts in _with_texts(store, into, conflicting):
        hunks = lines.hunks(store, texts) if texts else None
        if not (texts and hunks):
            skipped.append(change.path)
            shown.append((change.path, f"{change.path}: {_why_no_lines(into, change)}."))
        elif open_hunks := [hunk for hunk in hunks if not lines.is_merged_by_hand(texts, hunk)]:
            marked.append(change.path)
            shown += ((change.path, _show(change.path, hunk)) for hunk in open_hunks)
            to_merge.append((change, texts, [f"-L{label}" for label in LABELS]))
        else:
            by_hand.append(change.path)
            to_merge.append((change, texts, ["--ours"]))
    if shown and not markers:
        raise Conflicting(shown)
    merged = [lines.merged(store, texts, *options) or b"" for _, texts, options in to_merge]
    store.keep(merged)
    for (change, texts, _), text in zip(to_merge, merged, strict=True):
        kept.append(replace(change, before=blob_id(texts.ours), after=blob_id(text)))
    return Settled(merge.plan(store, into, kept), by_hand, marked, skipped)


def _with_texts(
    store: Store, into: str, changes: dict[str, Change]
) -> Iterator[tuple[Change, lines.Texts | None]]:
    """Each with its three versions, if they are files whose lines can be merged."""
    sides: dict[str, tuple[str, str, str]] = {}
    for path, ours in merge.versions_of(store, into, changes).items():
        change = changes[path]
        if (
            ours.id
            and change.after
            and LINK not in (ours.mode, change.mode_before, change.mode_after)
        ):
            sides[path] = ours.id, change.before, change.after
    with store.scratch() as files:
        store.check_out({(id, id) for ids in sides.values() for id in ids if id}, files)
        for path, change in changes.items():
            texts = [(files / id).read_bytes() if id else b"" for id in sides.get(path, ())]
            yield change, lines.Texts(*texts) if texts else None


def _why_no_lines(into: str, change: Change) -> str:
    if not change.after:
        return "theirs deletes it, and yours changes it"
    if change.before and not status_inside(into, as_path(change.path)):
        return "theirs changes it, and yours deletes it"
    return "both change it, and it is binary or a link, or a folder is in the way"


def _show(path: str, hunk: lines.Hunk) -> str:
    ours, base, theirs = map(_side, hunk.texts)
    marked = f"<<<<<<< yours\n{ours}||||||| base\n{base}=======\n{theirs}>>>>>>> theirs"
    return f"{path}:{hunk.line}\n{marked}"


def _side(text: bytes) -> str:
    rows = text.decode(errors="replace").splitlines()
    if len(rows) > MAX_SIDE_LINES:
        rows[MAX_SIDE_LINES:] = [f"[{len(rows) - MAX_SIDE_LINES} more lines]"]
    return "".join(f"{row}\n" for row in rows)
