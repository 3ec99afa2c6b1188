"""The permission step: nothing runs without a logged decision that allows it."""

from pathlib import PurePath

from msgspec.structs import replace

from events import kinds as e
from events.values import Line, Plan, Profile, QuestionKind
from events.words import UNATTENDED
from orchestrator.errors import Refused
from orchestrator.rules import lines, words
from orchestrator.rules.loop import Events, answer_call, next_turn
from orchestrator.rules.permitting.permissions import Verdict, judge
from projections.state.calls import arguments, subject
from projections.state.lines import line_key
from projections.state.session import Agent, Call, Session
from projections.views.display import action_of, brief

MESSAGES_PER_EXCHANGE = 2


def inspected(session: Session, agent: Agent, call: Call, plan: Plan) -> Events:
    verdict = _verdict(agent, call, plan)
    if verdict.decision == "ask":
        why = f" ({verdict.why})" if verdict.why else ""
        text = f"{agent.name} wants to {brief(f'{action_of(call.name)} {subject(call)}')}{why}."
        number, rules = session.asked + 1, verdict.rules
        yield e.QuestionAsked(
            number, "permission", call.id, text, plan, rules, why=verdict.why, agent=agent.name
        )
    elif verdict.decision == "allow" and plan.question:
        yield from _own_question(session, agent, call, plan)
    elif verdict.decision == "allow" and plan.line:
        yield from _over_line(session, agent, call, plan, plan.line)
    else:
        allowed = verdict.decision == "allow"
        yield from _decided(session, agent, call, allowed, verdict.by, plan, verdict.why)


def open_question(session: Session, answer: e.QuestionAnswered) -> e.QuestionAsked:
    """The question that takes this answer."""
    question = session.questions.get(answer.question)
    if not question:
        raise Refused(f"Question {session.id}-{answer.question} is no longer open.")
    if answer.answer == "always" and not question.rules:
        raise Refused("No rule can answer this question for good. Answer yes or no.")
    return question


def answered(session: Session, agent: Agent, answer: e.QuestionAnswered) -> Events:
    question = open_question(session, answer)
    yield answer
    if question.kind == "question":
        said = words.user_answered(answer.text or answer.answer, answer.why)
        yield from _answer_at_once(session, agent, agent.calls[question.call], None, said)
        return
    allowed = answer.answer != "no"
    line = lines.after_answer(session, question, allowed=allowed)
    if line:
        yield e.LineChanged(line, agent=agent.name)
    if allowed and answer.why:
        yield e.NoteAdded(f"The user allowed that call, and says: {answer.why}", agent=agent.name)
    call = agent.calls[question.call]
    yield from _decided(session, agent, call, allowed, "the user", None, answer.why)


def _own_question(session: Session, agent: Agent, call: Call, plan: Plan) -> Events:
    """It goes to whoever gave the task: the user, or a parent as this round's result."""
    request = agent.queue[0]
    if request.parent and _may_have_tasks_out(agent):
        yield from _decided(session, agent, call, False, words.ASK_LATER, plan)
    elif request.parent:
        said = words.QUESTION_PASSED.format(parent=request.parent.agent)
        yield from _answer_at_once(session, agent, call, plan, said)
    elif request.terms.unattended:
        yield from _decided(session, agent, call, False, UNATTENDED, plan)
    else:
        number = session.asked + 1
        yield e.QuestionAsked(number, "question", call.id, plan.question, plan, agent=agent.name)


def _may_have_tasks_out(agent: Agent) -> bool:
    """A request has no result, not even a question, while a task that it gave is unread."""
    later = [call.name for call in agent.calls.values() if call.stage == "new"]
    return bool(agent.queue[0].round) or "abrir" in later or "decir" in later


def _answer_at_once(
    session: Session, agent: Agent, call: Call, plan: Plan | None, text: str
) -> Events:
    yield from _decided(session, agent, call, True, "team", plan)
    yield from answer_call(session, agent, call, text, error=False)


def _verdict(agent: Agent, call: Call, plan: Plan) -> Verdict:
    verdict = _verdict_if_attended(agent, call, plan)
    if verdict.decision == "ask" and agent.queue[0].terms.unattended:
        return Verdict("deny", UNATTENDED + (f" ({verdict.why})" if verdict.why else ""))
    return verdict


def _verdict_if_attended(agent: Agent, call: Call, plan: Plan) -> Verdict:
    request = agent.queue[0]
    if call.by == "own" and not plan.needs:
        return Verdict("allow", "nobody: the program did not ask")
    if request.origin.line and call.kind != "read" and _does_more_than_read(call, plan):
        return Verdict("deny", "the line: while you answer another project, you may only read")
    if agent.is_users_command(call):
        if any(need.guard == "unsandboxed" for need in plan.needs):
            return Verdict("ask", "", why="there is no OS sandbox here")
        return Verdict("allow", "--check" if call.by == "check" else "team.setup")
    verdict = judge(plan, request.terms, call.hooks_said)
    if verdict.decision == "ask" and agent.subagent_of:
        return Verdict("deny", "the rule that nobody answers a subagent's questions")
    if verdict.decision == "ask" and request.origin.line:
        return Verdict("deny", "the line: what needs the user's permission does not cross it")
    return verdict


def _does_more_than_read(call: Call, plan: Plan) -> bool:
    return call.by != "own" or any(need.kind != "read" for need in plan.needs)


def _decided(
    session: Session,
    agent: Agent,
    call: Call,
    allowed: bool,
    by: str,
    plan: Plan | None,
    why: str = "",
) -> Events:
    if plan and plan.preview:
        plan = replace(plan, preview="")  # nobody was shown it
    yield e.PermissionDecided(call.id, allowed, by, plan, agent=agent.name)
    if not allowed:
        yield from answer_call(session, agent, call, words.denied(by, why))
        return
    yield e.ToolCalled(call.id, call.name, agent=agent.name)
    if call.name == "delegar" and call.by == "model":
        yield from _delegate(session, agent, call)


def _delegate(session: Session, parent: Agent, call: Call) -> Events:
    """A subagent starts from zero: its own prompt, and the `encargo`."""
    name, request = f"{parent.name}#{parent.subagents + 1}", len(session.requests) + 1
    prompt, folder = parent.queue[0].terms.subagent_prompt, parent.profile.folder
    profile = Profile(prompt, folder, remote=parent.profile.remote)
    yield e.DelegationSpawned(parent.name, call.id, profile, subagent=True, agent=name)
    yield e.RequestReceived(arguments(call)["encargo"], request, parent.name, agent=name)
    yield e.RequestStarted(request, agent=name)
    yield from next_turn(session, session.agents[name])


def _over_line(session: Session, agent: Agent, call: Call, plan: Plan, wanted: Line) -> Events:
    """Only the user's yes opens or refills a line. Until then the message is held."""
    line, balance = session.lines.get(line_key(wanted)), agent.queue[0].terms.line_balance
    if line and not line.closed and line.spent + MESSAGES_PER_EXCHANGE <= line.granted:
        yield from _decided(session, agent, call, True, "an open line", plan)
        return
    if agent.queue[0].terms.unattended:
        yield from _decided(session, agent, call, False, UNATTENDED, plan)
        return
    spent = line is not None and not line.closed
    if spent and not plan.missing.strip():
        by = "the line, whose balance is spent"
        yield e.PermissionDecided(call.id, False, by, replace(plan, preview=""), agent=agent.name)
        advice = "To ask the user for more, call again with `falta`: what is still missing."
        yield from answer_call(session, agent, call, f"Error (permission): {by}. {advice}")
        return
    peer = f"{wanted.peer.agent} of {PurePath(wanted.peer.project).name}"
    text = f"{agent.name} wants to talk to {peer} about {wanted.topic!r}, for {balance} messages."
    if spent:
        text = (
            f"{agent.name} wants {balance} more messages with {peer} about {wanted.topic!r}. "
            f"Still missing: {brief(plan.missing, 500)}"
        )
    plan = replace(plan, line=replace(wanted, granted=balance))
    kind: QuestionKind = "balance" if spent else "line"
    yield e.QuestionAsked(session.asked + 1, kind, call.id, text, plan, agent=agent.name)
