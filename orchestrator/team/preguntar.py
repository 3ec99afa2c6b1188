"""`preguntar`: a question for whoever gave the task. The rules carry it, and its answer."""

import asyncio

from pydantic import Field

from events.values import Plan
from orchestrator.errors import Refused
from orchestrator.team.context import TeamContext, team_tool
from tools.tool import Arguments, Outcome

MAX_QUESTION_CHARS = 10_000
MAX_OPTIONS = 20
MAX_OPTION_CHARS = 500


class Preguntar(Arguments):
    pregunta: str = Field(pattern=r"\S", max_length=MAX_QUESTION_CHARS)
    opciones: list[str] | None = Field(None, max_length=MAX_OPTIONS)


async def inspect(call: Preguntar, caller: TeamContext) -> Plan:
    options = [" ".join(option.split()) for option in call.opciones or () if option.strip()]
    if any(len(option) > MAX_OPTION_CHARS for option in options):
        raise Refused(f"An option is over {MAX_OPTION_CHARS} characters. Explain it in pregunta.")
    return Plan(question=call.pregunta.strip(), options=tuple(options))


async def run(call: Preguntar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    raise Refused("Nobody can be asked from here. End your turn with the question.")


TOOL = team_tool(
    "preguntar",
    "Ask your asker what you cannot find out or safely assume. A final reply gets no answer.",
    Preguntar,
    inspect,
    run,
)
