"""What a hook's run does to the call that it is about, and what the agent is told of it."""

from events.kinds import NoteAdded, ToolReturned
from events.values import HookSaid
from projections.state.session import Agent, Call

WEAKEST_FIRST = (None, "allow", "ask", "deny", "stop")


def ready(agent: Agent) -> list[Call]:
    """Hooks run one at a time, beside the calls that had begun."""
    running = [call for call in agent.calls.values() if call.stage == "running"]
    hooks = [call for call in running if call.by == "hook"]
    return [call for call in running if call.by != "hook"] + hooks[:1]


def started(agent: Agent, hook: Call, about: str) -> None:
    hook.about = agent.calls.get(about) or agent.last_call
    if hook.about:
        hook.about.hooked = True
    agent.open_hooks += 1
    agent.queue[0].phase = "calling"


def returned(agent: Agent, call: Call, event: ToolReturned) -> None:
    """These words enter the messages with no event to hold them: they are the log's format."""
    for source, text in event.instructions.items():
        if agent.guided.get(source) != text:
            agent.guided[source] = text
            _note(agent, text)
    if not call.about:
        agent.last_call = call
        return
    agent.open_hooks -= 1
    about, said = call.about, event.hook or HookSaid(decision="ask", reason="it broke off")
    if said.context:
        _note(agent, f"A hook on {about.name} says: {said.context}")
    if about.stage != "new":
        if said.decision == "deny":
            _note(agent, f"A hook found fault after {about.name} had run: {said.reason}")
        return
    if said.input:
        about.input = said.input.encode()
        _note(agent, f"A hook changed the arguments of {about.name} to: {said.input[:2000]}")
    so_far = about.hooks_said.decision if about.hooks_said else None
    if WEAKEST_FIRST.index(said.decision) > WEAKEST_FIRST.index(so_far):
        about.hooks_said = said


def _note(agent: Agent, text: str) -> None:
    agent.notes.append(NoteAdded(text, agent=agent.name))
