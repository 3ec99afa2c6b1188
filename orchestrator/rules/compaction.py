"""Compaction: when M is too long, what the summary is asked of, and what stays word for word."""

from events.kinds import CompactionStarted, MemoryCompacted
from orchestrator.rules import words
from projections.state.messages import BYTES_PER_TOKEN, weight_of
from projections.state.session import Agent, Session

MAX_SUMMARY_WORDS = 2000


def threshold(session: Session, agent: Agent) -> int:
    request = agent.queue[0]
    return min(request.terms.compact_at, session.window(request) * 4 // 5)


def is_full(session: Session, agent: Agent) -> bool:
    memory, tokens = agent.memory, threshold(session, agent)
    # When the prompt alone nearly fills the window, a summary of next to nothing gains nothing.
    worthwhile = len(memory.messages) > 1 and memory.weight // BYTES_PER_TOKEN > tokens // 8
    return worthwhile and memory.tokens(agent.profile.prompt.size) >= tokens


def start(session: Session, agent: Agent) -> CompactionStarted:
    """Asks for a summary of all of M, unless that plainly would not fit."""
    if agent.memory.tokens(agent.profile.prompt.size) < session.window(agent.queue[0]):
        return CompactionStarted(_ask(session, agent), agent=agent.name)
    return _within(session, agent, _fitting_bytes(session, agent), len(agent.memory.messages))


def shrink(session: Session, agent: Agent) -> CompactionStarted | None:
    """After an overflow: a summary of at most half of what was sent, if anything can still go."""
    messages, asked = agent.memory.messages, agent.queue[0].compaction
    skip, end = (asked.skip, len(messages) - asked.omit) if asked else (0, len(messages))
    if len(messages) < 2 or skip == end:
        return None
    half = sum(map(weight_of, messages[skip:end])) // 2
    return _within(session, agent, min(half, _fitting_bytes(session, agent)), end)


def finish(session: Session, agent: Agent) -> MemoryCompacted:
    """The last turn stays if it is short: the model has not acted on its results yet."""
    request, messages = agent.queue[0], agent.memory.messages
    starts = agent.memory.turn_starts()
    tail = messages[starts[-1] :] if len(starts) > 1 and request.turns else []
    short = sum(map(weight_of, tail)) // BYTES_PER_TOKEN <= threshold(session, agent) // 4
    lost = request.compaction is not None and request.compaction.omit and not (tail and short)
    text = words.recap(agent, request.answer, words.TOO_LONG if lost else "")
    return MemoryCompacted(text, len(tail) if short else 0, agent=agent.name)


def _ask(session: Session, agent: Agent) -> str:
    room_tokens = min(session.model(agent.queue[0]).max_output, threshold(session, agent) // 4)
    return words.SUMMARISE.format(words=min(room_tokens // 2, MAX_SUMMARY_WORDS))


def _fitting_bytes(session: Session, agent: Agent) -> int:
    return threshold(session, agent) * BYTES_PER_TOKEN - agent.profile.prompt.size


def _within(session: Session, agent: Agent, room_bytes: int, end: int) -> CompactionStarted:
    """Leaves out the oldest turns until the rest fits, and the newest if it alone does not."""
    messages = agent.memory.messages
    starts = [start for start in agent.memory.turn_starts() if start < end]
    if starts and sum(map(weight_of, messages[starts[-1] : end])) > room_bytes:
        end = starts.pop()
    skip, boundaries = end, {0, *starts}
    for index in reversed(range(end)):
        room_bytes -= weight_of(messages[index])
        if room_bytes < 0:
            break
        if index in boundaries:
            skip = index
    lead = words.recap(agent, agent.summary) if skip else ""
    return CompactionStarted(
        _ask(session, agent), skip, len(messages) - end, lead, agent=agent.name
    )
