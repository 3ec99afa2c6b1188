"""What keeps a small model at its task. Left alone, it comments on a result and stops.

They cease once a file has changed, a command has passed or a call was denied. A question gets none.
"""

import re

from orchestrator.rules import limits
from projections.state.session import Agent
from projections.views.display import brief

MAX_TASK_CHARS = 400
MAX_ANSWERS = 3
QUESTION = re.compile(
    r"\A\s*(please |por favor,? )?"
    r"(explain|describe|summari[sz]e|review|list|show|tell|find(?! and)|search|compare|analy[sz]e"
    r"|what|why|how|where|which|who|expl[ií]ca(me)?|resume|revisa|lista|mu[eé]stra(me)?|dime|busca"
    r"|compara|analiza|qué|por qué|cómo|dónde|cuál|quién)\b"
    r"|\b(do not|don't|without) (change|edit|modify|changing|editing) (any|files)"
    r"|\b(no|sin) (cambi|edit|modifi)\w+ nada|[?？]\s*\Z",
    re.IGNORECASE,
)

READ = "Go on with a tool call: leer on a file (not a folder), or escribir to create a new one."
CHANGE = (
    "If it asks for no change, answer it. Otherwise say what is wrong in the code, and then make "
    "the change with a tool call to editar."
)
REWRITE = "That call failed. Call escribir instead, with all of the file's code and your change."
UNCHANGED = (
    "No file has changed: words do not edit files. If the task asks for a change, make it now, "
    "with a tool call to editar or escribir."
)


def after_results(agent: Agent, *, edit_failed: bool) -> str:
    if not agent.seen:
        return _with_task(agent, READ)
    return _with_task(agent, REWRITE if edit_failed else CHANGE)


def after_answer(agent: Agent) -> str:
    """Once, unless it keeps speaking of a call. Never at the price of the answer."""
    most = MAX_ANSWERS if must_call(agent) else 1
    if agent.queue[0].answers > most or limits.own_limit(agent):
        return ""
    return _with_task(agent, UNCHANGED)


def must_call(agent: Agent) -> bool:
    """Its last reply only spoke of an edit, so the server is told to require a call."""
    request = agent.queue[0]
    if not _are_due(agent) or request.compaction or request.reply not in ("answer", "call_as_text"):
        return False
    return "editar" in request.answer or "escribir" in request.answer


def _with_task(agent: Agent, reminder: str) -> str:
    if not _are_due(agent):
        return ""
    return f"The task: {brief(agent.queue[0].text, MAX_TASK_CHARS)}\n{reminder}"


def _are_due(agent: Agent) -> bool:
    request = agent.queue[0]
    if not agent.profile.prompt.cue or request.terms.plan or request.origin.line:
        return False
    if request.files or request.was_denied or request.steers:
        return False
    has_passed = bool(request.commands) and request.commands[-1].exit == 0
    return not (has_passed or QUESTION.search(request.text))
