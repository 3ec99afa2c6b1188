"""How many lines a colleague's command added and removed, for the receipt that its parent reads."""

from contextlib import suppress

from msgspec.structs import replace

from events.values import Facts
from tools.git.run import off_loop
from tools.history import merge
from tools.history.store import Store
from tools.tool import Outcome, ToolError

MAX_COUNTED_FILES = 100  # a receipt names fewer, and an install must not wait for a diff


async def with_line_counts(outcome: Outcome, home: str) -> Outcome:
    facts = outcome.facts or Facts()
    files = [
        change for change in outcome.changes if change.kind == "file" and not change.background
    ]
    if facts.added is not None or not 0 < len(files) <= MAX_COUNTED_FILES:
        return outcome
    with suppress(OSError, ToolError):
        counts = await off_loop(lambda: merge.line_counts(Store(home), files))
        return replace(outcome, facts=replace(facts, line_counts=counts))
    return outcome
