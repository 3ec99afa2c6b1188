"""`evolve`: what each event does to its session. Live state and replay both come from here."""

from collections.abc import Iterable
from typing import assert_never

from events import kinds as e
from projections.state import calls, lines, ownership, requests, tries, turns
from projections.state.session import Session


def evolve(session: Session, event: e.Event) -> None:
    if isinstance(event, e.AgentOpened):
        return ownership.opened(session, event)
    if isinstance(event, e.DelegationSpawned):
        return ownership.spawned(session, event)
    agent = session.agents[event.agent]
    agent.updated_at = event.at
    match event:  # the commonest first
        case e.ModelTurn():
            turns.replied(agent, event)
        case e.PermissionDecided():
            call = agent.calls[event.call]
            call.plan = event.plan or call.plan
            call.denied = not event.allowed
            agent.queue[0].was_denied |= call.denied
        case e.ToolCalled():
            calls.called(session, agent, event)
        case e.ToolReturned():
            if agent.held_up:
                requests.held_up(agent, "", event.at)
            calls.returned(session, agent, event)
        case e.RequestReceived():
            requests.received(session, agent, event)
        case e.RequestStarted():
            requests.started(agent, event)
        case e.ResultReturned():
            requests.returned(session, agent, event)
        case e.ModeChanged():
            requests.mode_changed(session, event)
        case e.RequestStopped():
            session.requests[event.request].stop = event
            if event.usage:
                requests.charge(agent, event.usage)
        case e.ParentWoken():
            agent.queue[0].round, agent.queue[0].last_calls = [], 0
            requests.told(agent, event.text)
        case e.AgentTold():
            requests.told(agent, event.text)
        case e.NoteAdded():
            requests.noted(session, agent, event)
        case e.CallRelayed():
            calls.relayed(agent, event)
        case e.QuestionAsked():
            calls.asked(session, agent, event)
        case e.QuestionAnswered():
            question = session.questions.pop(event.question)
            session.agents[question.agent].calls[question.call].user_said = event.why
        case e.ModelFailed():
            turns.failed(session, agent, event)
        case e.CompactionStarted():
            agent.queue[0].compaction = event
        case e.MemoryCompacted():
            turns.compacted(agent, event)
        case e.ThinkingDropped():
            turns.dropped_thinking(agent)
        case e.ImagesDropped():
            turns.dropped_images(agent, event)
        case e.ModelSwitched():
            turns.switched(agent, event)
        case e.MemoryCleared():
            turns.cleared(agent, event)
        case e.AgentDismissed() | e.AgentRecalled():
            agent.dismissed = isinstance(event, e.AgentDismissed)
        case e.AgentMoved():
            # A fork must not share the original's conversation in an outside program.
            agent.profile, agent.conversation, agent.in_flight = event.profile, "", False
        case e.FolderMoved():
            ownership.moved(session, event)
        case e.LineChanged():
            lines.record(session, event.line)
        case e.WorkSaved():
            agent.unsaved, agent.saved = False, event
        case e.AttemptChecked() | e.AttemptJudged() | e.AttemptIntegrated():
            tries.evolve(session.requests[event.request], event)
        case e.WorkerAwaited():
            requests.held_up(agent, event.why, event.at)
        case e.FilesChanged():
            calls.files_changed(session, agent, event)
        case e.ProgramReported():
            turns.reported(agent, event)
        case e.UserWarned():
            session.warned = True
        case _:
            assert_never(event)
    return None


def fold(session: Session, events: Iterable[e.Event]) -> Session:
    """An event that makes no sense after those before it is named as damaged, and passed over."""
    for event in events:
        try:
            evolve(session, event)
        except (LookupError, ValueError, TypeError):
            session.damaged.append(event.seq)
    return session
