"""`mirar`: reads any agent of the project, from the log. It tells that agent nothing."""

import asyncio

from pydantic import Field

from events.codec import decode
from events.values import Plan
from orchestrator.team.context import TeamContext, team_tool
from projections.views.activity import activity
from projections.wire.api import AgentView
from tools import catalog
from tools.tool import Arguments, Outcome, nothing_more

MAX_EVENTS = 400
FOOTER_BYTES = 100
# A busy agent's last events no longer hold its prompt, which says what each call is about.
SUBJECTS = {name: tool.subject for name, tool in catalog.DECLARED.items() if tool.subject}


class Mirar(Arguments):
    agente: str | None = None
    pagina: int | None = Field(None, ge=1)


async def run(call: Mirar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    project = await caller.engine.roster.of(caller.session.project)
    if call.agente:
        view = project.find(call.agente)
        rows = await asyncio.to_thread(
            caller.engine.reader.latest, view.session, view.name, MAX_EVENTS
        )
        text = f"{_line(view)}\n\n{activity(map(decode, rows), SUBJECTS)}"
    else:
        text = "\n".join(_line(view) for view in reversed(project.views()))
    data, size = text.encode(), max(caller.context.max_output_bytes - FOOTER_BYTES, FOOTER_BYTES)
    page, pages = call.pagina or 1, -(-len(data) // size)
    start, end = (_boundary(data, n * size) for n in (page - 1, page))
    more = f"\n[pagina {page} of {pages}]" if pages > 1 or page > 1 else ""
    return Outcome(data[start:end].decode() + more)


def _boundary(data: bytes, index: int) -> int:
    while index < len(data) and data[index] & 0xC0 == 0x80:  # inside a character
        index += 1
    return index


def _line(view: AgentView) -> str:
    state = f"{view.state}, last {view.status}" if view.status else view.state
    task = f": {view.task}" if view.task else ""
    return f"{view.name} (opened by {view.parent or 'the user'}; {state}){task}"


TOOL = team_tool(
    "mirar",
    "Read what an agent did and said, or list the agents.",
    Mirar,
    nothing_more,
    run,
)
