"""What a program's model costs, and whether a budget can be held to that."""

from events.values import Model
from orchestrator.engine.senders import Sender
from orchestrator.models.catalog import Tiers, tiers_of
from orchestrator.models.choice import choice_of

CLAUDE_FAMILIES = ("fable", "opus", "sonnet", "haiku")


def of_model(sender: Sender, name: str) -> Tiers | None:
    """Blocking. A program has its own server, so what orq's own charges is not its price."""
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


def unpriced(sender: Sender, model: str, *, is_claude: bool) -> str | None:
    """Blocking. The model that the program would call, if its price is not known."""
    called = [model]
    if is_claude and model.isalpha():  # such as `opus`: Claude, unless a variable names another
        families = [model] if model in CLAUDE_FAMILIES else CLAUDE_FAMILIES
        variables = (f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL" for family in families)
        called = [name.partition("[")[0] for name in map(sender.env.get, variables) if name]
    return next((name for name in called if not of_model(sender, name)), None)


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
