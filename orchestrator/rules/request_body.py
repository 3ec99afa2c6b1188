"""The one place where a model request is built: from logged bytes, at the cost of one copy.

The prompt is marked for the cache, so that agents with the same one share it, and the top-level
mark writes an entry that the next turn reads.
"""

from events.codec import encode
from projections.state.messages import ASSISTANT, user_message, without_thinking
from projections.state.session import Agent, Request, Session

MARK = b',"cache_control":{"type":"ephemeral"}'
LONG_MARK = b',"cache_control":{"type":"ephemeral","ttl":"1h"}'
MAX_LOOKBACK_BLOCKS = 16  # the server looks for the last entry about 20 blocks back


def request_body(session: Session, agent: Agent, prompt: bytes) -> bytes:
    """`prompt` is the stored object that ends with the `system` array."""
    request = agent.queue[0]
    model, intro = session.model(request), agent.profile.intro
    mark = LONG_MARK if request.round else MARK  # waiting on colleagues outlasts five minutes
    options: dict[str, object] = {"model": model.name, "max_tokens": model.max_output}
    if model.effort:
        options["output_config"] = {"effort": model.effort}
    if request.compaction and request.bad_replies:
        options["tool_choice"] = {"type": "none"}  # costs the cache, so only after a miss
    parts = _messages(agent, request)
    _mark_before_wide_turn(parts, mark)
    parts[0] = b'%b,"stream":true%b,%b%b}%b],"messages":[%b' % (
        encode(options)[:-1],
        mark,
        prompt[1:-3],
        mark,
        b"," + encode({"type": "text", "text": intro}) if intro else b"",
        parts[0],
    )
    parts[-1] += b"]}"
    return b",".join(parts)


def _messages(agent: Agent, request: Request) -> list[bytes]:
    messages, asked = agent.memory.messages, request.compaction
    if not asked:
        return messages.copy()
    messages = messages[: len(messages) - asked.omit]
    if asked.skip:  # a signature covers every earlier message
        lead = user_message([asked.lead, request.text])
        messages = [lead, *without_thinking(messages[asked.skip :])]
    return [*messages, user_message([asked.ask])]


def _mark_before_wide_turn(messages: list[bytes], mark: bytes) -> None:
    blocks = 0
    for index in range(len(messages) - 1, 0, -1):
        blocks += messages[index].count(b'"type":')
        if messages[index].startswith(ASSISTANT):
            before = messages[index - 1]
            if blocks > MAX_LOOKBACK_BLOCKS and not before.startswith(ASSISTANT):
                messages[index - 1] = before[:-3] + mark + before[-3:]
            return
