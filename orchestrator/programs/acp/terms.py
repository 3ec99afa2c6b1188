"""Holds a program to what the user set for a request, before it is sent anything."""

import asyncio
from functools import cache, partial

from events.values import Model
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.models.catalog import Tiers, tiers_of
from orchestrator.models.choice import choice_of
from orchestrator.programs.acp import choices
from orchestrator.programs.acp.meter import Meter
from orchestrator.programs.acp.program import Program, Unheld
from tools.tool import Context


async def impose(work: Work, sender: Sender, program: Program, context: Context) -> Meter:
    """Returns the meter for the turn."""
    for category, wanted in _wanted(work, sender).items():
        await program.choose(category, wanted)
    await program.set_mode(writes=_may_write_unasked(work, context))

    prices = cache(partial(_prices, sender))
    known = await asyncio.to_thread(prices, program.model)  # the list is slow to load
    # Claude Code's choices are such as `opus`. It names the model at each call.
    named_later = program.is_claude and program.model.isalpha()
    if work.agent.queue[0].terms.budget_set and not (known or named_later):
        raise Unheld(f"{unheld_budget(program.model)} It was sent nothing.")
    return Meter(prices, program.model, program.context_tokens)


def _prices(sender: Sender, name: str) -> Tiers | None:
    """A program has its own server, so what orq's own charges must not replace a listed price."""
    if not name:
        return None
    listed = tiers_of(Model(name, 0, 0), "")
    choice = choice_of(sender.setup, name)
    if not choice.alias:
        return listed
    named = sender.settings.models[choice.alias]
    if named.url and listed:
        return listed
    return tiers_of(Model(choice.spec.id, 0, 0, price=named.price), "")


def unheld_budget(model: str) -> str:
    if not model:
        return (
            "The budget cannot be held, since the program does not say which model it uses. "
            "Use --max-tokens or --timeout in place of a budget."
        )
    return (
        f"The budget cannot be held, since the price of the program's model, {model}, is not "
        f'known. Choose another with --model, set the price of [models."{model}"], or use '
        "--max-tokens in place of a budget."
    )


def _wanted(work: Work, sender: Sender) -> dict[str, str]:
    """Flags are for the agent that the user addressed. Settings name orq's own model."""
    kind, own = sender.setup.types.get(work.agent.profile.type), sender.settings.model
    wanted = {choices.MODEL: kind.model, choices.EFFORT: kind.effort} if kind else {}
    if not work.agent.queue[0].parent:
        if sender.setup.sources.get("model.name") == "flag":
            wanted[choices.MODEL] = choice_of(sender.setup, own.name).spec.id
        if sender.setup.sources.get("model.effort") == "flag":
            wanted[choices.EFFORT] = own.effort
    return {category: value for category, value in wanted.items() if value}


def _may_write_unasked(work: Work, context: Context) -> bool:
    """As one of orq's own agents may. A rule that denies a path binds only a program that asks."""
    request = work.agent.queue[0]
    terms = request.terms
    if terms.plan or request.origin.line or terms.ask or terms.protected:
        return False
    return (terms.yes or context.isolated) and not context.denied("change").patterns
