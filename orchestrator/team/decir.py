"""`decir`: a task for an own colleague, or a note for the parent. Nothing reaches anyone else."""

import asyncio

from events.kinds import NoteAdded, RequestReceived
from events.values import Plan
from orchestrator.errors import Refused
from orchestrator.rules.limits import task_problem
from orchestrator.team.context import TeamContext, team_tool
from projections.state.names import key
from tools.tool import Arguments, Outcome, nothing_more


class Decir(Arguments):
    agente: str
    mensaje: str


async def run(call: Decir, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    me, parent = caller.agent.name, caller.agent.parent
    if problem := task_problem(call.mensaje):
        raise Refused(problem)
    if parent and key(call.agente) == key(parent.name):
        caller.submit(NoteAdded(f"A note from {me}: {call.mensaje}", me, agent=parent.name))
        can_ask = "preguntar" in caller.agent.profile.prompt.tools
        asking = "use preguntar" if can_ask else "end your task with the question"
        return Outcome(
            f"{parent.name} gets the note with the next thing it reads. "
            f"If you need an answer, {asking}."
        )
    colleague = caller.colleague(call.agente)
    caller.submit(RequestReceived(call.mensaje, sender=me, agent=colleague.name))
    return Outcome(f"{colleague.name} has the task. {caller.how_to_wait} for the result.")


TOOL = team_tool(
    "decir",
    "Give your colleague a task or answer, or your parent a note.",
    Decir,
    nothing_more,
    run,
)
