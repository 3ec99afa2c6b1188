"""Keeps the store and commands' caches under their limits, a while after a request has ended."""

import asyncio
import logging
import time

from events.errors import Expected
from events.home.files import remove_tree
from events.home.paths import Home
from events.kinds import Event, ResultReturned
from orchestrator.engine.engine import Engine
from orchestrator.history.undoing import store_turn
from orchestrator.history.upkeep.collect import hold_to_limit
from orchestrator.settings.load import limit_bytes
from projections.state.session import Session
from tools.git.run import off_loop
from tools.history import prune
from tools.history.store import Store
from tools.upkeep import forget, leftovers

QUIET_SECONDS = 3
CACHES_SECONDS = 3600  # between two measurements, which read every folder
REGROWTH = 1.1  # what could not be freed is tried again once the store has grown by this
logger = logging.getLogger(__name__)


def clear_litter(home: Home) -> None:
    if (home.folder / "history").exists():
        for path in prune.litter(Store(home.folder)):
            remove_tree(path)


class Limit:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting = False
        self._stuck_at = 0  # the size that the last try could not get below
        self._caches_at = 0.0

    def hear(self, session: Session, events: list[Event]) -> None:
        if not self._waiting and any(isinstance(event, ResultReturned) for event in events):
            self._waiting = True
            self._engine.spawn(self._later())

    async def _later(self) -> None:
        await asyncio.sleep(QUIET_SECONDS)
        try:
            async with store_turn:
                await off_loop(self._hold)
            if time.time() > self._caches_at + CACHES_SECONDS:
                self._caches_at = time.time()
                await off_loop(lambda: leftovers.trim_caches(self._engine.home))
        except (Expected, OSError) as error:  # the next request's end brings another try
            logger.info("store_not_trimmed why=%s", error)
        finally:
            self._waiting = False

    def _hold(self) -> None:
        home = self._engine.home
        if not (home.folder / "history").exists():
            return
        clear_litter(home)
        forget.finish(home, self._engine.reader)
        store, limit = Store(home.folder), limit_bytes(home)
        prune.pack_repeats(store)
        size = store.size()
        if size > max(limit, self._stuck_at * REGROWTH):
            size = hold_to_limit(home, self._engine.reader, limit)
            self._stuck_at = size
        if size > limit:
            store.full.touch()
        else:
            self._stuck_at = 0
            store.full.unlink(missing_ok=True)
