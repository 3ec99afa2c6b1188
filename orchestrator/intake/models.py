"""The models of a request, and what the user must be told of them."""

from events.values import Model
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.models.catalog import priced, tiers_of
from orchestrator.models.choice import Described, check_budget, choice_of, price_advice
from orchestrator.settings.schema import UNPRICED_MAX_TOKENS
from projections.wire.settings import ModelView


async def model(
    engine: Engine, sender: Sender, name: str, url: str = "", effort: str = "", *, tell: bool = True
) -> Model:
    """`url` and `effort` are an agent type's. `tell`: the user is there to read warnings."""
    described = await _described(engine, sender, name, url, effort)
    found, notes = described.model, described.notes
    server = sender.server_for(found)
    check_budget(sender.setup, found, server)
    if not priced(found, server.url):
        limit = sender.settings.max_tokens or UNPRICED_MAX_TOKENS
        notes.append(
            f"The price of {found.name} is not known, so a limit of {limit:,} tokens takes the "
            f"place of the budget. {price_advice(sender.setup, found)}"
        )
    for note in notes:
        if tell and (sender.project, note) not in engine.models.said:
            engine.models.said.add((sender.project, note))
            sender.setup.warnings.append(note)
    return found


async def listed(engine: Engine, sender: Sender) -> list[ModelView]:
    """Every model that the settings or an agent type names."""
    settings = sender.settings
    uses: dict[tuple[str, str], list[str]] = {}
    for use, name, url in (
        ("default", settings.model.name, ""),
        ("subagents", settings.subagent.model, ""),
        ("fallback", settings.model.fallback, ""),
        *(
            (f"type {kind.name}", kind.model or settings.model.name, kind.url)
            for kind in sender.setup.types.values()
            if not kind.program and (kind.model or kind.url)
        ),
    ):
        if name:
            uses.setdefault((name, url), []).append(use)
    for name in settings.models:
        uses.setdefault((name, ""), [])
    return [await _view(engine, sender, name, url, used) for (name, url), used in uses.items()]


async def _view(engine: Engine, sender: Sender, name: str, url: str, uses: list[str]) -> ModelView:
    spec = choice_of(sender.setup, name, url).spec
    view = ModelView(name=name, id=spec.id, api=spec.api, uses=uses)
    try:
        described = await _described(engine, sender, name, url, "")
    except BadInput as error:
        view.problem = str(error)
        return view
    found = described.model
    view.url = sender.server_for(found).url
    view.window, view.guessed, view.max_output = found.window, described.guessed, found.max_output
    if tiers := tiers_of(found, view.url):
        view.price = [round(rate * 1e6, 6) for rate in tiers[-1][1][:4]]
    return view


async def _described(engine: Engine, sender: Sender, name: str, url: str, effort: str) -> Described:
    choice = choice_of(sender.setup, name, url, effort)
    return await engine.models.describe(choice, sender.server_at(choice.alias, url))
