"""`orq models`."""

from cli.client.api import Client
from cli.options import options
from cli.terminal.output import say, show_json, table
from projections.wire import routes
from projections.wire.api import Caller
from projections.wire.settings import ModelView

HEADINGS = ("MODEL", "ID", "PROTOCOL", "SERVER", "WINDOW", "$/M IN, OUT", "USED AS")


def models() -> None:
    """List the models that are set up, with their servers, windows and prices."""
    client = Client(options.folder)
    views = client.ask(routes.MODELS, Caller(**client.caller()))
    if options.json:
        show_json(views)
        return
    table(map(_row, views), HEADINGS)
    for view in views:
        if view.problem:
            say(f"{view.name}: {view.problem}", "yellow")


def _row(view: ModelView) -> tuple[str, ...]:
    id, uses = "" if view.id == view.name else view.id, ", ".join(view.uses)
    if view.problem:
        return view.name, id, view.api, "not usable", "", "", uses
    window = f"{view.window:,} (a guess)" if view.guessed else f"{view.window:,}"
    price = f"{view.price[0]:g}, {view.price[1]:g}" if view.price else "unknown"
    return view.name, id, view.api, view.url, window, price, uses
