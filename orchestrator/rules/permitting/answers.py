"""What the user's answer does beyond its own session: at a line's other end, and with `always`."""

from collections.abc import Mapping

from msgspec.structs import replace

from events.kinds import QuestionAnswered
from orchestrator.rules import lines
from orchestrator.rules.permitting.access import open_question
from orchestrator.rules.permitting.permissions import judge
from projections.state.session import Session


def rules_to_save(session: Session, answer: QuestionAnswered) -> tuple[str, ...]:
    """The caller saves these first, so that no call runs on an `always` that was not kept."""
    question = open_question(session, answer)
    if answer.answer == "always":
        return question.rules
    return ()


def commands(
    sessions: Mapping[str, Session], session: Session, answer: QuestionAnswered
) -> lines.Commands:
    """`sessions` holds every busy session, and the peer's if the question is about a line."""
    question = open_question(session, answer)
    line = lines.after_answer(session, question, allowed=answer.answer != "no")
    yield session, answer
    if line:
        yield from lines.tell_peer(sessions[line.peer.session], line)
    if answer.answer == "always":
        for other in list(sessions.values()):
            if other.project == session.project and not other.damaged:
                yield from _covered(other, question.rules)


def _covered(session: Session, saved: tuple[str, ...]) -> lines.Commands:
    """An open question that the new rules cover needs no answer of its own."""
    for number, question in list(session.questions.items()):
        if number not in session.questions or not question.rules:
            continue
        plan = replace(question.plan, saved=(*question.plan.saved, *saved))
        terms = session.agents[question.agent].queue[0].terms
        if judge(plan, terms).decision == "allow":
            yield session, QuestionAnswered(number, "yes", agent=question.agent)
