"""The one queue of questions, and their answers."""

import asyncio

from aiohttp import web
from msgspec.structs import replace

from events.kinds import LineChanged, QuestionAnswered
from orchestrator.api.http import body_of, committed, engine_of, number, shown
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput
from orchestrator.intake import lookup
from orchestrator.rules.permissions import judge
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
    question, why, peer = session.questions.get(int(digits)), reply.why.strip(), None
    asker = session.agents[question.agent] if question else session.first
    if question and why:
        why = (await engine.senders.get(asker.queue[0].terms.sender)).masked(why)
    if question and question.plan.line:
        peer = await engine.session(question.plan.line.peer.session)
    for event in engine.submit(
        session, QuestionAnswered(int(digits), reply.answer, why, agent=asker.name)
    ):
        if isinstance(event, LineChanged) and peer and peer.agents and not peer.damaged:
            engine.submit(peer, LineChanged(event.line, agent=event.line.peer.agent))
    if question and reply.answer == "always":
        await asyncio.to_thread(save_rules, engine.home, session.project, question.rules)
        _answer_alike(engine, session, question.rules)
        return await committed(request, Done(f"Allowed, and saved: {', '.join(question.rules)}"))
    return await committed(request, Done("Denied." if reply.answer == "no" else "Allowed."))


def _answer_alike(engine: Engine, answered: Session, rules: tuple[str, ...]) -> None:
    """The project's other open questions that the new rules cover need no answer of their own."""
    for session in list(engine.loaded.values()):
        if session.project != answered.project or session.damaged:
            continue
        for question in list(session.questions.values()):
            if question.question in session.questions and question.rules:
                plan = replace(question.plan, saved=(*question.plan.saved, *rules))
                if judge(plan, session.agents[question.agent].queue[0].terms).decision == "allow":
                    yes = QuestionAnswered(question.question, "yes", agent=question.agent)
                    engine.submit(session, yes)
