"""Holds a program to what the user set for a request, before it is sent anything."""

import asyncio
from functools import cache, partial

from events.values import Profile
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.programs.acp import choices
from orchestrator.programs.acp.costs import prices
from orchestrator.programs.acp.costs.meter import Meter
from orchestrator.programs.acp.program import MAX_FAILURE_BYTES, Program, ProgramFailed, Unheld
from orchestrator.programs.passes import Pass
from projections.state.session import Agent, Session
from tools.pipeline import fit
from tools.tool import Context


async def impose(work: Work, sender: Sender, program: Program, context: Context) -> Meter:
    """Returns the meter for the turn."""
    request = work.agent.queue[0]
    addressed = request.parent if request.parent and request.parent.tries else request
    await _choose(sender, program, is_addressed=not addressed.parent)
    await program.set_mode(writes=_may_write_unasked(work, context))
    if request.terms.budget_set:
        await _require_price(sender, program)
    known = cache(partial(prices.of_model, sender))
    await asyncio.to_thread(known, program.model)  # the list is slow to load
    return Meter(known, program.model, program.context_tokens)


async def try_out(sender: Sender, profile: Profile, home: str) -> bool:
    """Starts the program only to learn its model. False if it does not start: a turn says why."""
    nobody = Pass(Session(""), Agent("", profile, 0), token="")
    try:
        program = await Program.start(nobody, sender, home)
        try:
            await program.open("")
            await _choose(sender, program, is_addressed=True)
            await _require_price(sender, program)
        finally:
            await program.end()
    except Unheld as error:
        raise BadInput(fit(str(error), sender.secrets, MAX_FAILURE_BYTES)) from None
    except ProgramFailed:
        return False
    return True


async def _choose(sender: Sender, program: Program, *, is_addressed: bool) -> None:
    kind = program.held.agent.profile.type
    for category, wanted in choices.wanted(sender, kind, is_addressed=is_addressed).items():
        await program.choose(category, wanted)


async def _require_price(sender: Sender, program: Program) -> None:
    model, is_claude = program.model, program.is_claude
    unpriced = await asyncio.to_thread(prices.unpriced, sender, model, is_claude=is_claude)
    if unpriced is not None:
        raise Unheld(f"{prices.unheld_budget(unpriced)} It was sent nothing.")


def _may_write_unasked(work: Work, context: Context) -> bool:
    """As one of orq's own agents may. A rule that denies a path binds only a program that asks."""
    request = work.agent.queue[0]
    terms = request.terms
    if terms.plan or request.origin.line or terms.ask or terms.protected:
        return False
    return (terms.yes or context.isolated) and not context.denied("change").patterns
