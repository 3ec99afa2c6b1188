"""`delegar`: a question for a subagent. The rules run it, as they run any agent."""

import asyncio

from pydantic import Field

from events.values import Plan
from tools.tool import Arguments, Context, Outcome, Tool, ToolError

MAX_ENCARGO_CHARS = 200_000


class Delegar(Arguments):
    encargo: str = Field(max_length=MAX_ENCARGO_CHARS)


async def inspect(call: Delegar, context: Context) -> Plan:
    if not call.encargo.strip():
        raise ToolError("The encargo is empty. Say what to find out.")
    return Plan()


async def run(call: Delegar, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    raise ToolError("Only orq's own agents can delegate.")


TOOL = Tool(
    "delegar",
    "read",
    "Ask a read-only subagent a broad question about files you will not edit. "
    "It knows only encargo. Many run at once.",
    Delegar,
    inspect,
    run,
    subject="encargo",
)
