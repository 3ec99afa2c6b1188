"""How many lines a colleague added and removed, for the receipt that its parent reads."""

from contextlib import suppress

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Facts
from orchestrator.engine.engine import Work
from projections.state.calls import net_change
from tools.git.run import off_loop
from tools.history import merge
from tools.history.store import Store
from tools.tool import Outcome, ToolError

MAX_COUNTED_FILES = 100  # a receipt names fewer, and an install must not wait for a diff


async def with_line_counts(outcome: Outcome, work: Work) -> Outcome:
    request, facts = work.agent.queue[0], outcome.facts or Facts()
    files = [
        change for change in outcome.changes if change.kind == "file" and not change.background
    ]
    if len(files) > MAX_COUNTED_FILES:
        return outcome
    nets = (net_change(request, change) for change in files if change.path in request.net)
    again = [net for net in nets if net]
    uncounted = files if facts.added is None else []  # an edit counts its own lines

    def counted() -> Facts:
        store = Store(work.engine.home.folder)
        own = merge.line_counts(store, uncounted) if uncounted else {}
        if not again:
            return replace(facts, line_counts=own)
        unlogged = {blob_id(body): body for body in outcome.bodies}
        store.gather(again, lambda id: unlogged.get(id, work.engine.reader.body(id)))
        undone = {net.path: (0, 0) for net in again if net.before == net.after}
        return replace(facts, line_counts=own, net_counts=merge.line_counts(store, again) | undone)

    if uncounted or again:
        with suppress(OSError, ToolError):
            return replace(outcome, facts=await off_loop(counted))
    return outcome
