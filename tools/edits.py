"""What `editar` and `escribir` share: an edit is planned on one version, and lands once."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Change, Facts, Plan
from tools.files import atomic, paths
from tools.files.editing import syntax
from tools.files.editing.preview import changed_lines, line_counts, unified_diff
from tools.files.secrets import MASK, holds_secret, mask
from tools.files.seen import Seen
from tools.files.text import encoding_of, plain, readable
from tools.history import snapshots
from tools.pipeline import MAX_PREVIEW_BYTES, fit
from tools.tool import Arguments, Context, Outcome, Tool, ToolError

MAX_DIFF_BYTES = 16_000  # of one that is only shown in passing; a question has it whole
NEW_FILE_MODE = 0o100644  # as logged; the umask decides the real one

# Paths share a fixed set of locks. A thread holds one, so cancelling a task cannot release it.
_LOCKS = tuple(threading.Lock() for _ in range(64))


class Edit(Arguments):
    ruta: str


E = TypeVar("E", bound=Edit)
# From a call and the file's text (None if there is no file), to its new text.
Rewrite = Callable[[E, str | None, paths.Place, Context], str]
# Refuses a file that this agent may not rewrite. It runs before any look at the text.
Admit = Callable[[atomic.Version, paths.Place, Context], None]


def require_read(old: atomic.Version, place: paths.Place, context: Context) -> None:
    seen = Seen.of(place.path, context).version
    if old.id and not seen:
        raise ToolError(f"{place.path} exists and you have not read it. Read it first.")
    if old.id and old.id != seen:
        raise _changed(place, old, context)


def edit_tool(
    name: str, description: str, arguments: type[E], admit: Admit, rewrite: Rewrite[E]
) -> Tool[E, Context]:
    async def inspect(call: E, context: Context) -> Plan:
        return await asyncio.to_thread(_plan, name, call, admit, rewrite, context)

    async def run(call: E, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
        return await asyncio.to_thread(_land, call, rewrite, plan, context)

    return Tool(
        name, "change", description, arguments, inspect, run, subject="ruta", paths=("ruta",)
    )


def _plan(tool: str, call: E, admit: Admit, rewrite: Rewrite[E], context: Context) -> Plan:
    place = paths.resolve_for_writing(call.ruta, context)
    old = atomic.read(place)
    admit(old, place, context)
    before, after, data = _rewritten(call, rewrite, old, place, context)
    mode = old.status.st_mode if old.status else NEW_FILE_MODE
    return Plan(
        needs=(paths.need(tool, "change", place),),
        preview=_diff(place, before, after, context, MAX_PREVIEW_BYTES),
        change=Change(place.path, old.id, blob_id(data), mode if old.id else 0, mode),
    )


def _land(call: E, rewrite: Rewrite[E], plan: Plan, context: Context) -> Outcome:
    place = paths.confirm(paths.resolve_for_writing(call.ruta, context), plan, context)
    if (change := plan.change) is None:
        raise ValueError("an edit's plan has no change")
    change = replace(change, secret=place.secret)
    with _LOCKS[hash(place.real) % len(_LOCKS)]:
        if context.resumed:
            atomic.recover(place, change.before, change.after, context.job)
        old = atomic.read(place)
        bodies = [old.data] if old.id else []
        texts = None  # unknown if it landed before a crash
        if old.id != change.after:
            if old.id != change.before:
                raise _changed(place, old, context)
            before, after, data = _rewritten(call, rewrite, old, place, context)
            texts = before, after
            bodies.append(data)
            if not place.mount:
                _keep_for_undo(old, data, place, context)
            with snapshots.writing(context.home, context.folder, [place.path]):
                if not atomic.write(place, old, data, context.job):
                    raise _changed(place, atomic.read(place), context)
    known = Seen.of(place.path, context).after_editing(change.before, change.after)
    seen = {place.path: str(known)}
    if change.before == change.after:
        return Outcome(f"{place.path} already had that content.", seen=seen)
    return Outcome(
        _report(place, change, None if place.secret else texts),
        seen=seen,
        changes=() if place.mount else (change,),  # undo and diff know only the agent's folder
        bodies=[] if place.secret or place.mount else bodies,
        facts=_facts(place, *texts, context) if texts and not place.secret else None,
    )


def _report(place: paths.Place, change: Change, texts: tuple[str, str] | None) -> str:
    said = f"{'Changed' if change.before else 'Created'} {place.path}"
    if not texts:
        return f"{said}."
    if change.before:
        said += f", {changed_lines(*texts)}"
    broken = syntax.breakage(place.name, *map(readable, texts))
    return f"{said}. {broken}" if broken else f"{said}."


def _facts(place: paths.Place, before: str, after: str, context: Context) -> Facts:
    added, removed = line_counts(before, after)
    diff = _diff(place, before, after, context, MAX_DIFF_BYTES)
    return Facts(added=added, removed=removed, diff=diff)


def _keep_for_undo(old: atomic.Version, new: bytes, place: paths.Place, context: Context) -> None:
    """The log takes no version that holds a secret, and a crash may come before it has the old."""
    if place.secret or holds_secret(new, context.secrets):
        snapshots.keep(context.home, new, secret=place.secret)
    if old.id and old.id not in context.writers:
        snapshots.keep(context.home, old.data, secret=place.secret)


def _rewritten(
    call: E, rewrite: Rewrite[E], old: atomic.Version, place: paths.Place, context: Context
) -> tuple[str, str, bytes]:
    """The text before, the text after, and the bytes after."""
    if old.status and not old.status.st_mode & 0o222:
        raise ToolError(f"{place.path} is read-only. If it should change, chmod it first.")
    encoding = encoding_of(old.data, place.path)
    before = encoding.decode(old.data)
    after = rewrite(call, before if old.id else None, place, context)
    if after.count(MASK) > before.count(MASK):
        raise ToolError(
            f"{MASK} stands for a value that you cannot see, and writing it would destroy that "
            "value. Use editar on the text around it."
        )
    data = encoding.encode(after.removeprefix("\ufeff") if encoding.bom else after)
    atomic.check_size(len(data), place)
    return before, after, data


def _changed(place: paths.Place, now: atomic.Version, context: Context) -> ToolError:
    if not now.id:
        return ToolError(f"{place.path} was deleted since you read it.")
    writer = context.writers.get(now.id)
    who = f" ({writer} edited it)" if writer else ""
    return ToolError(f"{place.path} changed since you read it{who}. Read it again.")


def _diff(place: paths.Place, before: str, after: str, context: Context, max_bytes: int) -> str:
    if place.secret:
        return f"{place.path} holds secrets, so its diff is not shown."
    old, new = (mask(readable(plain(text)), context.secrets) for text in (before, after))
    return fit(unified_diff(place.path, old, new, max_bytes), (), max_bytes)
