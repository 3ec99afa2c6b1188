"""`orq integrate`: its intent is on disk before its first file, and stays until it is logged.

So the next daemon finishes one that a crash cut short, and `orq diff` and `orq undo` know of it.
"""

import asyncio
import logging
from pathlib import Path
from secrets import token_hex

import msgspec

from events.errors import Expected
from events.home.files import replace_file
from events.kinds import FilesChanged
from events.values import Change
from orchestrator.engine.engine import Engine
from projections.state.session import Agent, Session
from tools.git.run import off_loop
from tools.history import worktree

logger = logging.getLogger(__name__)


class Intent(msgspec.Struct, kw_only=True):
    job: str
    session: str
    owner: str  # the agent whose history gets the changes
    request: int  # the one that `orq undo` takes them back with
    source: str
    into: str
    since: int  # the log's last event when it began
    markers: bool = False


async def integrate(
    engine: Engine, session: Session, agent: Agent, source: str, *, markers: bool = False
) -> worktree.Integration:
    """`source` is the agent's worktree. It goes on if the caller is cancelled."""
    parent = agent.parent
    intent = Intent(
        job=token_hex(8),
        session=session.id,
        owner=(parent or agent).name,
        request=parent.latest.id if parent and parent.latest else 0,
        source=source,
        into=parent.profile.folder if parent else session.project,
        since=engine.log.seq,
        markers=markers,
    )

    async def work() -> worktree.Integration:
        await engine.log.flushed()
        await off_loop(_write_down, _folder(engine) / intent.job, intent)
        return await _carry_out(engine, session, intent, resumed=False)

    return await asyncio.shield(engine.spawn(work()))


async def finish_interrupted(engine: Engine) -> None:
    for file in _folder(engine).glob("*"):
        try:
            intent = msgspec.json.decode(file.read_bytes(), type=Intent)
            await _resume(engine, intent)
        except Exception as error:  # whatever it is, the daemon must start
            logger.warning("integration_unfinished error=%s", error)
            file.unlink(missing_ok=True)


async def _resume(engine: Engine, intent: Intent) -> None:
    session = await engine.session(intent.session)
    try:
        await _carry_out(engine, session, intent, resumed=True)
    except Expected as error:
        text = (
            "[orq] The user's `orq integrate` was cut short, so only some of its files may be in "
            f"{intent.into}. Running it again finishes it. It could not go on: {error}"
        )
        engine.tell(session, intent.owner, text)
        raise


async def _carry_out(
    engine: Engine, session: Session, intent: Intent, *, resumed: bool
) -> worktree.Integration:
    file = _folder(engine) / intent.job
    try:
        done = await worktree.integrate(
            intent.source,
            intent.into,
            intent.job,
            seq=engine.log.seq,
            markers=intent.markers,
            undone=session.undone_at,
        )
    except Expected:
        await off_loop(file.unlink)  # the caller is told
        raise
    changes = done.changes
    logged = resumed and await off_loop(_is_logged, engine, intent, changes)
    if changes and not logged:
        event = FilesChanged("integrate", changes, intent.request, agent=intent.owner)
        engine.submit(session, event)
        await engine.log.flushed()
    await off_loop(file.unlink)
    return done


def _is_logged(engine: Engine, intent: Intent, changes: tuple[Change, ...]) -> bool:
    return any(
        isinstance(event, FilesChanged) and event.seq > intent.since and event.changes == changes
        for event in engine.reader.events(intent.session, damaged=[])
    )


def _write_down(file: Path, intent: Intent) -> None:
    file.parent.mkdir(0o700, exist_ok=True)
    replace_file(file, msgspec.json.encode(intent), sync=True)


def _folder(engine: Engine) -> Path:
    return engine.home.folder / "integrations"
