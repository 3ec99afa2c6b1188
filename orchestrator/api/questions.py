"""The one queue of questions, and their answers."""

import asyncio
from typing import get_args

from events.errors import Expected
from events.kinds import QuestionAnswered, QuestionAsked
from events.values import Answer
from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput, Refused, Unknown
from orchestrator.intake import lookup
from orchestrator.rules.permitting import answers
from orchestrator.settings.saved import save_rules
from projections.state.session import Session
from projections.views.agents import question_view
from projections.wire import routes
from projections.wire.api import Answering, Done, QuestionView
from projections.wire.queries import QuestionsQuery

MAX_ANSWER_BYTES = 100_000

handlers = Handlers()


@handlers.serve(routes.QUESTIONS)
async def questions(engine: Engine, query: QuestionsQuery) -> list[QuestionView]:
    """A session with an open question is busy, so it is in memory."""
    folder, id = query.folder, query.session
    project = await asyncio.to_thread(lookup.project_at, folder) if folder else None
    views = [
        question_view(session, question)
        for session in engine.loaded.values()
        if project in (None, session.project) and id in (None, session.id) and not session.damaged
        for question in session.questions.values()
    ]
    return sorted(views, key=lambda view: view.at)


@handlers.serve(routes.ANSWER)
async def answer(engine: Engine, reply: Answering) -> Done:
    id = reply.id
    session_id, _, digits = id.partition("-")
    session = engine.loaded.get(session_id)
    is_number = digits.isascii() and digits.isdigit() and len(digits) < 19
    if not (session and is_number and 0 < int(digits) <= session.asked):
        raise Unknown(f"There is no open question {id}. `orq questions` lists them.")
    question = session.questions.get(int(digits))
    asker = session.agents[question.agent] if question else session.first
    choice, text = _understood(reply.answer.strip(), question)
    why = reply.why.strip()
    if question and (why or text):
        sender = await engine.senders.get(asker.queue[0].terms.sender)
        why, text = sender.masked(why), sender.masked(text)
    if question and question.plan.line:
        await engine.session(question.plan.line.peer.session)  # the rules need it loaded
    given = QuestionAnswered(int(digits), choice, why, text, agent=asker.name)
    rules = answers.rules_to_save(session, given)
    if rules:
        await _save(engine, session, rules)
        if given.question not in session.questions:
            raise Refused(f"Saved: {', '.join(rules)}. But question {id} closed meanwhile.")
    for addressee, command in answers.commands(engine.loaded, session, given):
        engine.submit(addressee, command)
    if rules:
        return Done(f"Allowed, and saved: {', '.join(rules)}")
    if text:
        return Done("Answered.")
    return Done("Denied." if choice == "no" else "Allowed.")


def _understood(typed: str, question: QuestionAsked | None) -> tuple[Answer, str]:
    """Only an agent's own question takes text, so no other words can pass for a permission."""
    if not question:
        return "no", ""  # the rules say that it is no longer open
    if question.kind != "question":
        if typed not in get_args(Answer):
            raise BadInput("This question takes yes, no or always. Give a reason with --why.")
        choice: Answer = typed  # type: ignore[assignment]
        return choice, ""
    if not typed:
        raise BadInput("The answer is empty.")
    if len(typed.encode()) > MAX_ANSWER_BYTES:
        raise BadInput(f"The answer is over {MAX_ANSWER_BYTES:,} bytes. Name a file that holds it.")
    options = question.plan.options
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    return "yes", typed if typed in options else numbered.get(typed, typed)


async def _save(engine: Engine, session: Session, rules: tuple[str, ...]) -> None:
    try:
        await asyncio.to_thread(save_rules, engine.home, session.project, rules)
    except (OSError, Expected) as error:
        raise Refused(
            f"The rule could not be saved ({error}), so nothing ran. "
            "The question is still open: fix that, or answer yes."
        ) from error
