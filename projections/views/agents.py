"""A session as clients see it."""

from collections.abc import Iterable

from events.kinds import QuestionAsked
from events.rule import parse
from events.values import PathTools, Plan
from projections.state.calls import is_command, ready, subject
from projections.state.lines import lines_of
from projections.state.requests import mode_of
from projections.state.session import Agent, Call, Request, Session
from projections.views.display import VERBS, brief, verb_of
from projections.views.worktrees import attempt_views, worktree_view
from projections.wire.api import (
    AgentView,
    Command,
    QuestionView,
    Report,
    RequestView,
    SessionView,
    Spend,
    State,
)


def _state(session: Session, agent: Agent) -> tuple[State, str]:
    request = agent.request
    if session.damaged:
        return "damaged", "unreadable events: " + brief(", ".join(map(str, session.damaged)))
    if not request:
        return "dismissed" if agent.dismissed else "idle", ""
    if request.stop:
        return "working", "stopping"
    if calls := ready(agent):
        call = next((call for call in calls if call.stage == "asking"), calls[0])
        doing = brief(f"{verb_of(call.name)} {subject(call)}")
        if call.stage == "asking":
            return "asking", doing
        if agent.held_up:
            return "waiting", brief(agent.held_up)
        return "waiting" if call.plan.line else "working", doing
    if request.failure:
        return "retrying", brief(request.failure.message)
    if (request.phase == "ended" or agent.profile.attached) and request.outstanding:
        return "waiting", brief(", ".join(t.agent for t in request.round if not t.result))
    if request.tries:
        return "working", "checking"
    if agent.profile.attached:
        return "working", "in the user's program"
    return "working", "compacting" if request.compaction else "thinking"


def agent_view(session: Session, agent: Agent) -> AgentView:
    state, detail = _state(session, agent)
    request, profile = agent.request or agent.latest, agent.profile
    failure = request.failure if request and state == "retrying" else None
    return AgentView(
        name=agent.name,
        parent=agent.parent.name if agent.parent else None,
        state=state,
        session=session.id,
        project=session.project_name,
        path=session.project,
        folder=profile.folder,
        detail=detail,
        retry_at=failure.retry_at if failure else None,
        subagent=bool(agent.subagent_of),
        type=profile.type,
        model=session.model(request).name if request and agent.native else "",
        branch=profile.branch,
        request=request.id if request else None,
        task=brief(request.text) if request else "",
        status=request.result.status if request and request.result else None,
        queued=max(len(agent.queue) - 1, 0),
        opened_at=agent.opened_at,
        since=(request.started_at if request else 0) or agent.updated_at,
        updated_at=agent.updated_at,
        turns=agent.turns,
        usage=Spend.of(agent.usage),
        lines=lines_of(session, agent.name),
        latest=agent.latest.id if agent.latest else None,
        title=brief(agent.first.text) if agent.first else "",
        generated=agent.generated,
        mode=mode_of(request.terms) if request else "ask",
        context_tokens=agent.memory.tokens(profile.prompt.size) if agent.native else 0,
        window=session.window(request) if request and agent.native else 0,
    )


def session_view(agents: list[AgentView], damaged: Iterable[int] = ()) -> SessionView:
    first = next(agent for agent in agents if agent.parent is None)
    states = {agent.state for agent in agents}
    urgent: tuple[State, ...] = ("damaged", "asking", "retrying", "working", "waiting")
    return SessionView(
        session=first.session,
        agent=first.name,
        project=first.project,
        path=first.path,
        state=next((state for state in urgent if state in states), first.state),
        task=first.task,
        status=first.status,
        agents=len(agents),
        opened_at=first.opened_at,
        updated_at=max(agent.updated_at for agent in agents),
        usage=Spend.total(agent.usage for agent in agents),
        damaged=sorted(damaged),
        title=first.title,
    )


def _in_words(text: str) -> str:
    rule = parse(text, PathTools())
    if rule.name not in VERBS:
        return text
    pattern = rule.pattern or ""
    if rule.access and pattern.startswith("/"):
        pattern = f".{pattern}"  # in a rule, `/` is the project's folder
    return f"{VERBS[rule.name]} {pattern}".rstrip()


def question_view(session: Session, question: QuestionAsked) -> QuestionView:
    agent = session.agents[question.agent]
    return QuestionView(
        id=f"{session.id}-{question.question}",
        kind=question.kind,
        agent=agent.name,
        chain=[link.name for link in agent.chain],
        session=session.id,
        project=session.project_name,
        path=session.project,
        request=agent.queue[0].origin.id,
        tool=agent.calls[question.call].name,
        text=question.text,
        preview=question.plan.preview,
        rules=list(question.rules),
        rules_in_words=[_in_words(rule) for rule in question.rules],
        line=question.plan.line,
        at=question.at,
        subject=brief(subject(agent.calls[question.call])),
        guards=list(dict.fromkeys(need.guard for need in question.plan.needs if need.guard)),
        missing=brief(question.plan.missing, 500),
        why=question.why,
        is_diff=_edits(agent.calls[question.call], question.plan),
        options=list(question.plan.options),
    )


def _edits(call: Call, plan: Plan) -> bool:
    """A command that redirects into a file needs a change too, but its preview is its line."""
    return not is_command(call) and any(need.kind == "change" for need in plan.needs)


def holding_up(session: Session, request: Request) -> list[QuestionAsked]:
    """The questions of this request's tree, and of whatever is served ahead of a part of it."""
    if request.result or not session.questions:
        return []
    agent = session.agents[request.agent]
    own = [session.questions[c.question] for c in agent.calls.values() if c.stage == "asking"]
    tasks = {task.agent: task for task in agent.queue[0].round if not task.result}
    return own + [q for t in tasks.values() for q in holding_up(session, t)]


def request_view(session: Session, request: Request) -> RequestView:
    questions = [question_view(session, q) for q in holding_up(session, request)]
    result = request.result
    first_check = request.tries.first_check if request.tries else None
    return RequestView(
        session=session.id,
        agent=request.agent,
        request=request.id,
        status=result.status if result else "waiting" if questions else "accepted",
        text=result.text if result else "",
        usage=Spend.of(request.spent),
        task=request.text,
        sender=request.parent.agent if request.parent else None,
        seq=request.seq,
        files=list(request.files),
        commands=[Command(ran.command, ran.exit) for ran in request.commands],
        commands_partial=request.commands_partial,
        questions=questions,
        worktree=worktree_view(session.agents[request.agent]),
        attempts=attempt_views(session, request),
        refused=request.unheld or bool(first_check and first_check.exit == 0),
    )


def report(session: Session) -> Report:
    named = {agent.name: agent for agent in session.team}
    agents = [agent_view(session, agent) for agent in named.values()]
    return Report(
        summary=session_view(agents, session.damaged),
        agents=agents,
        requests=[request_view(session, r) for r in session.requests.values() if r.agent in named],
        questions=[question_view(session, q) for q in session.questions.values()],
    )
