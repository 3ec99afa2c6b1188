"""Where an isolated agent's work is, and how the attempts of `--tries` stand."""

from events.kinds import WorkSaved
from events.words import some
from projections.state.session import Agent, Attempt, Request, Session
from projections.state.tries import next_to_check
from projections.wire.api import AttemptState, AttemptView, Spend, WorktreeView


def worktree_view(agent: Agent) -> WorktreeView | None:
    if not agent.profile.branch:
        return None
    view = WorktreeView(agent.profile.folder, agent.profile.branch)
    if saved := agent.saved:
        view.conflicts = None if saved.conflicts is None else list(saved.conflicts)
        view.behind, view.off_branch = list(saved.behind), list(saved.off_branch)
    return view


def outlook(view: WorktreeView | WorkSaved) -> list[str]:
    """What an integration, or a merge of the branch, would come to."""
    lines = []
    if view.conflicts:
        lines.append(f"The work conflicts in: {some(view.conflicts)}")
    elif view.conflicts is not None:
        lines.append("The work merges cleanly.")
    if view.off_branch:
        lines.append(f"Not on the branch, though integrating brings them: {some(view.off_branch)}")
    if view.behind:
        lines.append(f"Ignored or secret, so they stay behind: {some(view.behind)}")
    return lines


def attempt_views(session: Session, request: Request) -> list[AttemptView]:
    if not request.tries:
        return []
    views = []
    checking = None if request.stop else next_to_check(request.tries)
    for attempt in request.tries.attempts.values():
        task, agent = attempt.task, session.agents[attempt.task.agent]
        stopped = task.result.text if task.result and task.result.status != "done" else ""
        view = AttemptView(
            agent=task.agent,
            request=task.id,
            model=session.own_model(task).name if agent.native else "",
            branch=agent.profile.branch,
            state="checking" if attempt is checking else _state(attempt),
            why=attempt.why or stopped,
            usage=Spend.of(task.spent),
            files=list(task.files),
        )
        views.append(view)
    return views


def _state(attempt: Attempt) -> AttemptState:
    result = attempt.task.result
    if attempt.verdict:
        return "checking" if attempt.verdict == "chosen" else attempt.verdict
    if not result:
        return "working"
    if result.status == "done":
        return "passed"
    return "cancelled" if result.status == "cancelled" else "failed"
