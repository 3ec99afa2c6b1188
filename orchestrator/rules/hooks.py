"""When a hook runs. Each run is a call of its own, logged before it starts, and with one result.

While a hook is open, no call of the model's begins. So a guard's verdict comes before its call is
judged, and a formatter is done before the next call reads the file.
"""

import re
from collections.abc import Iterator

from msgspec import Raw

from events import kinds as e
from events.codec import encode
from events.tool_names import CLAUDE_CODE
from events.values import HookEvent
from projections.state.calls import arguments, ready
from projections.state.session import Agent, Call

_PLAIN_NAMES = re.compile(r"[\w\s|,-]+")


def names_of(call: Call) -> tuple[str, ...]:
    """What hooks call its tool. The first is the name that they are given."""
    if call.name == "buscar":
        return ("Grep",) if arguments(call).get("patron") else ("Glob",)
    return tuple(name for name, tools in CLAUDE_CODE.items() if call.name in tools) or (call.name,)


def matches(matcher: str, names: tuple[str, ...]) -> bool:
    if matcher in ("", "*"):
        return True
    if _PLAIN_NAMES.fullmatch(matcher):
        return any(name.strip() in names for name in re.split("[|,]", matcher))
    return any(re.search(matcher, name) for name in names)


def before(agent: Agent) -> Iterator[e.Event]:
    """For the calls whose turn has come."""
    request = agent.request
    if not request or not request.terms.hooks or request.stop:
        return
    for call in ready(agent):
        if call.by == "model" and call.stage == "new" and not call.hooked:
            yield from _start(agent, call, "PreToolUse")


def after(agent: Agent, call: Call, result: e.ToolReturned) -> Iterator[e.Event]:
    """For a call that has run."""
    if call.by == "model" and call.seq:
        yield from _start(agent, call, "PostToolUseFailure" if result.error else "PostToolUse")


def _start(agent: Agent, call: Call, event: HookEvent) -> Iterator[e.Event]:
    for number, hook in enumerate(agent.queue[0].terms.hooks):
        if hook.event == event and matches(hook.matcher, (*names_of(call), call.name)):
            id = f"hook-{number}-{call.id}"
            input = Raw(encode({"command": hook.command, "event": event, "number": number}))
            yield e.CallRelayed(id, "hook", input, "hook", about=call.id, agent=agent.name)
            yield e.PermissionDecided(id, True, "the hook's settings", agent=agent.name)
            yield e.ToolCalled(id, "hook", agent=agent.name)
