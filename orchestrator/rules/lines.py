"""Lines: what crosses between two projects' sessions, and on whose terms.

A rule that spans sessions gives commands, each addressed to its session. The caller submits one
before it asks for the next, with no `await` between them, so that they share a commit.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from events import kinds as e
from events.values import Line, Peer, Terms
from orchestrator.errors import BadInput, Refused
from projections.state.lines import line_key
from projections.state.session import Agent, Request, Session
from projections.state.waits import would_circle

Commands = Iterator[tuple[Session, e.Event]]
MAX_TOPIC_CHARS = 200


def end_of(session: Session, agent: Agent) -> Peer:
    return Peer(session.id, agent.name, session.project)


def after_answer(session: Session, question: e.QuestionAsked, *, allowed: bool) -> Line | None:
    """The line as the answer leaves it, if that changes it. A no to more balance closes it."""
    asked = question.plan.line
    if not asked:
        return None
    if allowed:
        return _refilled(session, asked)
    if question.kind == "balance":
        return replace(session.lines[line_key(asked)], closed=True)
    return None


def _refilled(session: Session, asked: Line) -> Line:
    """The line after a yes to `asked.granted` messages."""
    line = session.lines.get(line_key(asked))
    if not line:
        return asked
    return replace(asked, granted=line.spent + asked.granted, spent=line.spent)


def check_opening(ours: Session, theirs: Session, line: Line) -> None:
    """Whether the user may open this line with `orq talk`."""
    if not 0 < len(line.topic) <= MAX_TOPIC_CHARS:
        raise BadInput(f"Give a topic, of at most {MAX_TOPIC_CHARS} characters.")
    if ours.project == theirs.project:
        raise BadInput("A line joins agents of two projects. Name the other as NAME@PROJECT.")
    asker = ours.agents[line.asker.agent]
    if "conversar" not in asker.profile.prompt.tools or theirs.damaged:
        raise Refused(f"{asker.name} cannot talk to {line.peer.agent}.")


def opening(ours: Session, theirs: Session, line: Line, task: str, terms: Terms) -> Commands:
    """The asker gets the task of holding the conversation, and both ends get its balance."""
    yield ours, e.RequestReceived(task, terms=replace(terms, check=""), agent=line.asker.agent)
    line = _refilled(ours, replace(line, granted=terms.line_balance))
    yield ours, e.LineChanged(line, agent=line.asker.agent)
    yield from tell_peer(theirs, line)


def tell_peer(theirs: Session, line: Line) -> Commands:
    if theirs.agents and not theirs.damaged:  # it may have been forgotten since
        yield theirs, e.LineChanged(line, agent=line.peer.agent)


def check_other_project(ours: Session, project: str) -> None:
    if project == ours.project:
        raise Refused("A line joins two projects. In your own, use mirar or decir.")


def check_no_circle(sessions: Mapping[str, Session], line: Line) -> None:
    if would_circle(sessions, line.asker, line.peer):
        raise Refused(
            f"{line.peer.agent} is itself waiting on you, so this would wait in a circle. "
            "Finish your task first."
        )


def delivered(theirs: Session, line: Line, key: str) -> Request | None:
    """The peer's request for the message with this key, if the message has gone out."""
    if theirs.damaged:  # it will never answer
        raise Refused(f"{line.peer.agent}'s session is damaged, so it cannot reply.")
    if key not in theirs.keys:
        return None
    return theirs.requests[theirs.keys[key]]


def message(
    sessions: Mapping[str, Session], wanted: Line, text: str, *, peer_terms: Terms, key: str
) -> e.RequestReceived:
    """The command that delivers a message. The asker pays, and its deny and ask rules bind too."""
    ours = sessions[wanted.asker.session]
    request = ours.agents[wanted.asker.agent].queue[0]
    if request.stop:
        raise Refused("The request ended before the message went out.")
    line = ours.lines[line_key(wanted)]
    check_no_circle(sessions, line)
    terms = _on_account_of(request.origin, peer_terms)
    return e.RequestReceived(text, terms=terms, key=key, line=line, agent=line.peer.agent)


def withdrawal(request: Request) -> e.RequestStopped:
    why = "Cancelled: the asker's request has ended."
    return e.RequestStopped(request.id, "cancelled", why, agent=request.agent)


def reply(request: Request) -> tuple[str, bool]:
    """What the asker reads of its peer's finished request, and whether that is an error."""
    result = request.result
    if result and result.status == "done":
        return result.text, False
    why = result.text if result else ""
    return f"Error (function): there is no reply. {why}", True


def _on_account_of(payer: Request, peer_terms: Terms) -> Terms:
    tokens_left = 0  # no limit
    if payer.terms.max_tokens:
        tokens_left = max(payer.terms.max_tokens - payer.spent.tokens, 1)
    unpriced_left = 0
    if payer.terms.max_unpriced_tokens:
        unpriced_left = max(payer.terms.max_unpriced_tokens - payer.spent.unpriced_tokens, 1)
    return replace(
        peer_terms,
        budget=payer.terms.budget - payer.spent.dollars,
        budget_set=payer.terms.budget_set,
        max_tokens=tokens_left,
        max_unpriced_tokens=unpriced_left,
        deny=(*peer_terms.deny, *payer.terms.deny),
        ask=(*peer_terms.ask, *payer.terms.ask),
        check="",
        setup="",
    )
