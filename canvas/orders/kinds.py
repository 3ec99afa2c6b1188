"""What the interpreter makes of an order."""

from typing import Literal

from msgspec import Struct

Reason = Literal[
    "empty",
    "too_long",
    "answer",  # a bare yes or no: questions are answered on their cards
    "no_task",
    "no_topic",
    "unknown_agent",
    "unknown_project",
    "other_project",  # the agent addressed works in another project
    "same_project",  # a line joins two projects
]
Verb = Literal["recall", "cancel", "dismiss", "undo", "progress"]


class Task(Struct, frozen=True, tag=True):
    agent: str  # empty for any free one
    text: str  # empty only for a new agent: the page then asks for it
    new: bool = False


class Act(Struct, frozen=True, tag=True):
    verb: Verb
    agents: tuple[str, ...] = ()  # none: every agent of the project


class Talk(Struct, frozen=True, tag=True):
    agent: str
    other: str  # NAME@PROJECT
    topic: str


class Which(Struct, frozen=True, tag=True):
    heard: str  # the words in doubt
    options: "list[Order]"  # never a Which or an Unclear; there may be just one, to confirm


class Unclear(Struct, frozen=True, tag=True):
    reason: Reason


Order = Task | Act | Talk | Which | Unclear


class Reading(Struct):
    order: Order
    others: list[Task | Act]  # what else it may mean, which the user can always pick
    has_more: bool = False  # a stop was followed by words, which nobody is sent


def ask(heard: str, orders: list[Order]) -> Order:
    """A choice among those orders that can be carried out, or the reason why none can."""
    options: dict[object, Order] = {}  # an agent's first task stands for its other wordings
    for order in orders:
        for option in order.options if isinstance(order, Which) else [order]:
            if not isinstance(option, Unclear):
                key = (option.agent, option.new) if isinstance(option, Task) else option
                options.setdefault(key, option)
    if options:
        return Which(heard, list(options.values()))
    return orders[0] if orders else Unclear("unknown_agent")
