"""From a name that the user gave to a model: its server, its limits and its price."""

from collections.abc import Mapping
from typing import NamedTuple

from events.values import Model
from orchestrator.errors import BadInput
from orchestrator.models import claude
from orchestrator.models.catalog import known, priced
from orchestrator.models.server import Server, maker_of, own_server, server_of
from orchestrator.settings.load import Setup
from orchestrator.settings.schema import MODEL_ALIASES, NamedModel

GUESSED_WINDOW_TOKENS = 32_768
MAX_OUTPUT_TOKENS = 128_000  # a server that gives less says so, and is then asked for that


class Choice(NamedTuple):
    """What the settings say of a model, before any catalog or server has been asked."""

    spec: NamedModel  # with its `id` filled in
    alias: str = ""
    url: str = ""  # an agent type's own


class Described(NamedTuple):
    model: Model
    guessed: bool  # its window
    notes: list[str]  # for the user


def choice_of(setup: Setup, name: str, url: str = "", effort: str = "") -> Choice:
    """`url` and `effort` are an agent type's. A named model's own values outrank `model.*`."""
    own = setup.settings.model
    main = name == own.name
    effort = effort or (own.effort if main else "")
    if alias := _named(setup, name):
        spec = setup.settings.models[alias]
        filled: dict[str, object] = {"id": spec.id or alias, "effort": effort or spec.effort}
        if main:
            filled["window"] = spec.window or own.window
            filled["max_output"] = spec.max_output or own.max_output
        if _has_the_set_price(setup, name):
            filled["price"] = spec.price or own.price
        return Choice(spec.model_copy(update=filled), alias, url)
    values: dict[str, object] = {"id": name, "api": own.api, "effort": effort}
    if not url:  # what was set by hand is for the user's server, not for a type's own
        values |= {"window": own.window, "max_output": own.max_output}
        if _has_the_set_price(setup, name):
            values["price"] = own.price
    return Choice(NamedModel.model_construct(None, **values), url=url)


def _named(setup: Setup, name: str) -> str | None:
    """In any letter case: `--model Local` must not send the work to the default server."""
    models = setup.settings.models
    if name in models:
        return name
    return next((alias for alias in models if alias.casefold() == name.casefold()), None)


def _has_the_set_price(setup: Setup, name: str) -> bool:
    """`--model opus` must not run at the price that a file gives to a local model."""
    own = setup.settings.model
    if not own.price:
        return False
    if setup.priced_name:
        return name == setup.priced_name
    if name != own.name:
        return False
    if name == MODEL_ALIASES["sonnet"]:  # the default
        return True
    # A price with no name beside it is for whatever the default server runs that no catalog lists.
    return not _named(setup, name) and known(name, own.url) is None


def server_for(setup: Setup, env: Mapping[str, str], alias: str, url: str) -> Server:
    own = setup.settings.model
    if not alias:
        return (
            own_server(env, own.api, url, usual=own.url)
            if url
            else server_of(env, own.url, own.api)
        )
    spec = setup.settings.models.get(alias)
    if not spec:
        raise BadInput(
            f"This agent uses the model named {alias}, which the settings no longer have. "
            f"Put [models.{alias}] back, or use a new agent."
        )
    # OpenAI's two protocols share one key, so they share its address.
    usual = own.url if maker_of(spec.api) == maker_of(own.api) else ""
    if url or not spec.key:
        address = url or spec.url
        if not address:
            return server_of(env, usual, spec.api)
        return own_server(env, spec.api, address, usual=usual)
    if not env.get(spec.key, "").strip():
        raise BadInput(f"The model named {alias} takes its key from {spec.key}, which is not set.")
    return own_server(env, spec.api, spec.url, key_variable=spec.key)


def needs_listing(choice: Choice, server: Server) -> bool:
    """A server of one's own may run a known model in a smaller window."""
    spec = choice.spec
    listed = known(spec.id, server.url)
    trusted = listed and listed.window and (listed.hosted or claude.is_claude(spec.id))
    return not (spec.window or trusted)


def described(choice: Choice, server: Server, served: tuple[int, int]) -> Described:
    """`served` is the window and output limit that the server lists, or zeros."""
    spec, notes = choice.spec, []
    listed, generation = known(spec.id, server.url), claude.named(spec.id)
    window = spec.window or served[0] or (listed.window if listed else 0)
    guessed = not window
    if guessed:
        window = claude.WINDOW_TOKENS if generation else GUESSED_WINDOW_TOKENS
        notes.append(
            f"The window of {spec.id} is not known, so {window:,} tokens is a guess. "
            f"Set {setting_of(choice.alias, 'window')}."
        )
    most = served[1] or (generation.max_output if generation else MAX_OUTPUT_TOKENS)
    # Claude stops at the end of its window. Other servers refuse a limit that could pass it.
    share = window // 3 if generation else window // 4
    max_output = max(1, min(spec.max_output or most, share))
    if max_output < spec.max_output:
        notes.append(
            f"A reply of {spec.id} may have {max_output:,} tokens: more would crowd its window."
        )
    effort = claude.effort_of(generation, spec.effort) if generation else spec.effort
    if spec.effort and effort != spec.effort:
        notes.append(f"{spec.id} has no effort {spec.effort}, so it gets {effort or 'none'}.")
    thinking = generation.thinking if generation else ""
    model = Model(
        spec.id,
        window,
        max_output,
        effort,
        url=choice.url,
        alias=choice.alias,
        thinking=thinking,
        price=spec.price,
        api=spec.api,
    )
    return Described(model, guessed, notes)


def setting_of(alias: str, key: str) -> str:
    return f"{key} in [models.{alias}]" if alias else f"model.{key}"


def price_advice(setup: Setup, model: Model) -> str:
    how = "to its dollars a million tokens in and out, such as [3, 15], or to 0 if it is free."
    own = setup.settings.model
    if model.alias or (model.name == own.name and not (model.url or own.price)):
        return f"Set {setting_of(model.alias, 'price')} {how}"
    return f"Name it in the settings, as [models.NAME], and set its price {how}"


def check_budget(setup: Setup, model: Model, server: Server) -> None:
    """A budget that was set holds in dollars, or nothing is sent."""
    if "budget" in setup.sources:
        require_price(setup, model, server)


def require_price(setup: Setup, model: Model, server: Server) -> None:
    if not priced(model, server.url):
        raise BadInput(
            f"The budget cannot be held, since the price of {model.name} is not known. "
            f"{price_advice(setup, model)} Or use --max-tokens in place of a budget."
        )
