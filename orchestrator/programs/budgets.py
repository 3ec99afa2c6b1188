"""Refuses a budget that an outside program cannot be held to, before its request is taken."""

import asyncio
from collections.abc import Awaitable, Callable

from events.values import Profile
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.programs.acp import choices
from orchestrator.programs.acp.costs import prices

MAX_REMEMBERED = 100


class Priced:
    """The ways of starting a program whose model had a price. Each turn checks it again."""

    def __init__(self, engine: Engine) -> None:
        self.ways: set[str] = set()

    async def close(self) -> None:
        self.ways.clear()


async def check(engine: Engine, sender: Sender, profile: Profile) -> None:
    """Only a program knows its own choice of model, so it is asked, and is given no task."""
    if "budget" not in sender.setup.sources:
        return
    wanted = choices.wanted(sender, profile.type, is_addressed=True)
    named = wanted.get(choices.MODEL, "").partition("[")[0]  # a window or effort may follow
    if await asyncio.to_thread(prices.of_model, sender, named):
        return
    if named and not named.isalpha():  # a plain word may be the program's name for a priced one
        raise BadInput(f"{prices.unheld_budget(named)} Nothing was sent.")
    priced = engine.service(Priced).ways
    way = ascii((profile.program, sender.project, wanted, sorted(sender.env.items())))
    if way in priced:
        return
    try:
        try_out = await asyncio.to_thread(_import_try_out)
    except ImportError:
        return  # its turn says which extra to install
    if await try_out(sender, profile, str(engine.home.folder)):
        if len(priced) >= MAX_REMEMBERED:
            priced.clear()
        priced.add(way)


def _import_try_out() -> Callable[[Sender, Profile, str], Awaitable[bool]]:
    """The protocol's library is slow to import."""
    from orchestrator.programs.acp.terms import try_out

    return try_out
