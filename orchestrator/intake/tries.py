"""What `--tries` asks for: a model for each attempt."""

from itertools import cycle, islice

from events.values import Model
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.intake import models
from projections.wire.api import Send


def check_order(order: Send, sender: Sender) -> None:
    if not order.tries:
        if order.models:
            raise BadInput("Several models take turns only with --tries. Give one --model.")
        return
    most = sender.settings.team.colleagues
    if not 1 <= order.tries <= most:
        raise BadInput(f"--tries should be from 1 to {most} (team.colleagues).")
    if len(order.models) > order.tries:
        raise BadInput(f"--tries {order.tries} would leave some of these models unused.")
    if not sender.check:
        raise BadInput("--tries needs --check, the command that tells which attempt is right.")
    if order.steer or order.compact or order.mode == "plan":
        raise BadInput("--tries is for a task that changes files, not a plan, steer or summary.")


async def named_models(engine: Engine, sender: Sender, order: Send, *, native: bool) -> list[Model]:
    if not native:  # a program is given the setting, and has its own server
        if set(order.models) - {order.settings.get("model.name")}:
            raise BadInput("An outside program's attempts all use one model. Give one --model.")
        return []
    return [await models.model(engine, sender, name) for name in order.models]


def in_turns(named: list[Model], attempts: int) -> tuple[Model, ...]:
    return tuple(islice(cycle(named), attempts))
