"""File history: what a call changed in its folder. Recording never fails the call.

The keeper does the work. A call is known to it by `context.job`, which names the call's event.
"""

import fcntl
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from events.losses import losses
from events.values import Change, Facts
from tools.git.run import off_loop
from tools.history.keeper import wire
from tools.history.keeper.folder import WATCHED
from tools.history.link import Link, between_pauses, link_to
from tools.history.store import Store
from tools.history.undo.folders import EMPTY
from tools.tool import Context, Outcome, ToolError

UNRECORDED = "[orq could not record which files this changed]\n"

_log = logging.getLogger(__name__)


async def begin(context: Context, *, until: Path | None = None, background: bool = False) -> None:
    """Keeps the folder's files, before a call that may write anywhere in it.

    If this process dies, the call is over once `until` exists; with none, at once.
    What changes beside a `background` command goes with its agent's next call.
    """
    order = wire.Begin(context.job, context.agent, bytes(until) if until else None, background)

    def ask() -> None:
        with _turn(Store(context.home), context.folder, fcntl.LOCK_EX):
            link_to(context.home, context.folder).ask(order, context.env)

    try:
        await off_loop(ask)
    except ToolError as error:
        _log.warning("The files of %s were not recorded: %s", context.folder, error)


async def end(context: Context, outcome: Outcome) -> Outcome:
    """The outcome with the call's changes, and with what was lost. Repeating it gives the same."""
    changes = await changes_of(context)
    if changes is None:
        facts = replace(outcome.facts or Facts(), unrecorded=True)
        return replace(outcome, text=UNRECORDED + outcome.text, facts=facts)
    notes = "".join(f"\n[{sentence}]" for sentence in losses(changes))
    return replace(outcome, text=outcome.text + notes, changes=changes)


async def changes_of(context: Context) -> tuple[Change, ...] | None:
    """Ends the call. None if its changes could not be recorded."""
    return await _ask(context, wire.End(context.job))


async def abandon(context: Context) -> None:
    """The call did not take place."""
    await _ask(context, wire.Abandon(context.job))


async def in_background(context: Context) -> tuple[Change, ...]:
    """What has changed while only the agent's background commands ran."""
    return await _ask(context, wire.Collect(context.agent)) or ()


async def mark(context: Context) -> None:
    """Records the folder as it is now, for a fork."""
    await _ask(context, wire.Snapshot(context.job))


@contextmanager
def writing(home: str | Path, folder: str, paths: Iterable[str]) -> Iterator[None]:
    """Blocking. What happens to these paths meanwhile is not taken for a running command's work."""
    store, claim = Store(home), list(paths)
    with ExitStack() as stack:
        with suppress(OSError, ToolError):  # the write matters more
            stack.enter_context(_turn(store, folder, fcntl.LOCK_SH))
            if (store.about(folder, "scan") / WATCHED).exists():
                link, token = link_to(str(home), folder), id(claim)
                link.ask(wire.Claim(token, claim), {})
                stack.callback(_release, link, token)
        yield


def keep(home: str, version: bytes, *, secret: bool = False) -> None:
    """Blocking. Stores a file's version for undo."""
    try:
        store = Store(home)
        if store.room() >= len(version):
            git = store.secret_git() if secret else store.git
            with between_pauses(store):
                git("hash-object", "-w", "--stdin", stdin=version)
    except (ToolError, OSError) as error:
        _log.warning("A file's version was not kept: %s", error)


def _release(link: Link, token: int) -> None:
    with suppress(OSError, ToolError):
        link.ask(wire.Claim(token, []), {})


async def _ask(context: Context, order: wire.Order) -> tuple[Change, ...] | None:
    try:
        changes = await off_loop(link_to(context.home, context.folder).ask, order, context.env)
    except ToolError as error:
        _log.warning("The changes in %s were not recorded: %s", context.folder, error)
        return None
    return tuple(
        replace(change, observed=not (context.isolated or _is_new_and_empty(change)))
        for change in changes
        if not any(secret in change.path for secret in context.secrets)
    )


def _is_new_and_empty(change: Change) -> bool:
    """Such a folder holds nobody's work, and undo removes it only while it stays empty."""
    return change.after == EMPTY and not change.before and not change.lost


@contextmanager
def _turn(store: Store, folder: str, how: int) -> Iterator[None]:
    """No call begins between a writer's look for open calls and its write."""
    place = store.about(folder, "scan")
    place.mkdir(parents=True, exist_ok=True)
    with open(place / "lock", "w") as lock:
        fcntl.flock(lock, how)
        yield
