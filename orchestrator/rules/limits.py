"""Every bound that the rules hold. Each check gives the reason, or nothing."""

from projections.state.session import Agent, Request, Session

MAX_TASK_BYTES = 1_000_000
MAX_QUEUED_REQUESTS = 1000
MAX_PENDING_NOTES = 200
MAX_BAD_REPLIES = 3
MAX_FAILED_CHECKS = 2  # with no call between them
MAX_OBSERVATION_BYTES = 30_000
MIN_OBSERVATION_BYTES = 1000
REPEATS_TO_WARN = 3
REPEATS_TO_STOP = 6


def max_turns(agent: Agent) -> int:
    terms = agent.queue[0].terms
    if agent.subagent_of:
        return terms.subagent_turns
    return min(terms.max_turns, agent.profile.max_turns or terms.max_turns)


def observation_bytes(session: Session, agent: Agent) -> int:
    """One observation may fill about a quarter of the window, and a turn's together half."""
    share = session.window(agent.queue[0]) * 2 // max(len(agent.calls), 2)
    return min(max(share, MIN_OBSERVATION_BYTES), MAX_OBSERVATION_BYTES)


def own_limit(agent: Agent) -> str:
    request = agent.queue[0]
    if request.repeats >= REPEATS_TO_STOP:
        return f"Stopped: the same call gave the same result {REPEATS_TO_STOP} times in a row."
    if request.turns >= max_turns(agent) and not agent.profile.attached:
        setting = "subagent.max_turns" if agent.subagent_of else "--max-turns"
        return f"Stopped at the limit of {max_turns(agent)} turns ({setting})."
    return ""


def shared_limit(origin: Request) -> str:
    terms, spent = origin.terms, origin.spent
    if spent.dollars >= terms.budget:
        return f"Stopped at the budget of ${terms.budget:g} (--budget): ${spent.dollars:.2f} spent."
    if terms.max_tokens and spent.tokens >= terms.max_tokens:
        return f"Stopped at the limit of {terms.max_tokens} tokens (--max-tokens)."
    if terms.max_unpriced_tokens and spent.unpriced_tokens >= terms.max_unpriced_tokens:
        return (
            f"Stopped at {terms.max_unpriced_tokens:,} tokens of unknown price, which stand in for "
            "the budget. Set the model's price, or --max-tokens."
        )
    return ""


def task_problem(text: str) -> str:
    if not text.strip():
        return "The task is empty."
    if len(text.encode()) > MAX_TASK_BYTES:
        return f"The task is over {MAX_TASK_BYTES:,} bytes. Put it in a file, and name the file."
    return ""


def opening_problem(parent: Agent, count: int) -> str:
    origin = parent.queue[0].origin
    terms = origin.terms
    if len(parent.chain) > terms.max_depth:
        return (
            f"Colleagues nest at most {terms.max_depth} deep (team.depth). "
            "Do the work yourself, or use delegar."
        )
    if count > (left := terms.max_colleagues - origin.colleagues):
        return (
            f"This request may open {left} more colleagues, of {terms.max_colleagues} "
            "(team.colleagues). Give those you have more tasks with decir, or do the work yourself."
        )
    return ""
