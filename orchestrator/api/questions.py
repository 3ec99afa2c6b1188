"""The one queue of questions, and their answers."""

import asyncio

from aiohttp import web

from events.errors import Expected
from events.kinds import QuestionAnswered
from orchestrator.api.http import body_of, committed, engine_of, number, shown
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput, Refused
from orchestrator.intake import lookup
from orchestrator.rules import answers
from orchestrator.settings.saved import save_rules
from projections.state.session import Session
from projections.views.agents import question_view
from projections.wire.api import Done, Reply

routes = web.RouteTableDef()


@routes.get("/questions")
async def questions(request: web.Request) -> web.Response:
    """A session with an open question is busy, so it is in memory."""
    engine, query = engine_of(request), request.query
    folder, id = query.get("folder"), query.get("session")
    project = await asyncio.to_thread(lookup.project_at, folder) if folder else None
    views = [
        question_view(session, question)
        for session in engine.loaded.values()
        if project in (None, session.project) and id in (None, session.id) and not session.damaged
        for question in session.questions.values()
    ]
    return await shown(request, sorted(views, key=lambda view: view.at))


@routes.post("/questions/{id}")
async def answer(request: web.Request) -> web.Response:
    engine, reply, id = engine_of(request), await body_of(request, Reply), request.match_info["id"]
    session_id, _, digits = id.partition("-")
    session = engine.loaded.get(session_id)
    if not session or not 0 < number(digits) <= session.asked:
        raise BadInput(f"There is no open question {id}. `orq questions` lists them.")
    question = session.questions.get(int(digits))
    asker = session.agents[question.agent] if question else session.first
    why = reply.why.strip()
    if question and why:
        why = (await engine.senders.get(asker.queue[0].terms.sender)).masked(why)
    if question and question.plan.line:
        await engine.session(question.plan.line.peer.session)  # the rules need it loaded
    given = QuestionAnswered(int(digits), reply.answer, why, agent=asker.name)
    rules = answers.rules_to_save(session, given)
    if rules:
        await _save(engine, session, rules)
        if given.question not in session.questions:
            raise Refused(f"Saved: {', '.join(rules)}. But question {id} closed meanwhile.")
    for addressee, command in answers.commands(engine.loaded, session, given):
        engine.submit(addressee, command)
    if rules:
        return await committed(request, Done(f"Allowed, and saved: {', '.join(rules)}"))
    return await committed(request, Done("Denied." if reply.answer == "no" else "Allowed."))


async def _save(engine: Engine, session: Session, rules: tuple[str, ...]) -> None:
    try:
        await asyncio.to_thread(save_rules, engine.home, session.project, rules)
    except (OSError, Expected) as error:
        raise Refused(
            f"The rule could not be saved ({error}), so nothing ran. "
            "The question is still open: fix that, or answer yes."
        ) from error
