"""The one place where a model request is built: from logged bytes, at the cost of one copy.

The prompt is marked for the cache, so that agents with the same one share it, and the top-level
mark writes an entry that the next turn reads.
"""

from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from events.codec import encode
from projections.state.messages import ASSISTANT, user_message, without_thinking
from projections.state.session import Agent, Request, Session

CacheMark = dict[str, str]
SHORT_MARK: CacheMark = {"type": "ephemeral"}
LONG_MARK: CacheMark = {"type": "ephemeral", "ttl": "1h"}
MAX_LOOKBACK_BLOCKS = 16  # the server looks for the last entry about 20 blocks back
MAX_CACHED_PROMPTS = 256


class StoredPrompt(Struct, frozen=True):
    tools: Raw
    system: list[Raw]


class Message(Struct):
    role: str
    content: list[Raw]


class Head(Struct, kw_only=True, omit_defaults=True):
    """A body's fields, but for its messages. `Raw` parts are JSON already."""

    model: str
    max_tokens: int
    output_config: dict[str, str] | None = None
    tool_choice: dict[str, str] | None = None
    stream: bool
    cache_control: CacheMark
    tools: Raw
    system: list[Raw]


def request_body(session: Session, agent: Agent, prompt: bytes) -> bytes:
    """`prompt` is the stored object with the agent's `tools` and `system`."""
    request = agent.queue[0]
    model = session.model(request)
    long_wait = bool(request.round)  # waiting on colleagues outlasts five minutes
    mark = LONG_MARK if long_wait else SHORT_MARK
    tools, system = _marked_prompt(prompt, long_wait=long_wait)
    if agent.profile.intro:  # after the mark, since no other agent has the same
        system = [*system, Raw(encode({"type": "text", "text": agent.profile.intro}))]
    head = Head(
        model=model.name,
        max_tokens=model.max_output,
        stream=True,
        cache_control=mark,
        tools=tools,
        system=system,
    )
    if model.effort:
        head.output_config = {"effort": model.effort}
    if request.compaction and request.bad_replies:
        head.tool_choice = {"type": "none"}  # costs the cache, so only after a miss
    messages = _messages(agent, request)
    _mark_before_wide_turn(messages, mark)
    return _joined(head, messages)


def _joined(head: Head, messages: list[bytes]) -> bytes:
    """The JSON around the messages goes onto the first and last, so that one join copies them."""
    opening = encode(head).removesuffix(b"}") + b',"messages":['
    closing = b"]}"
    messages[0] = opening + messages[0]
    messages[-1] = messages[-1] + closing
    return b",".join(messages)


@lru_cache(MAX_CACHED_PROMPTS)
def _marked_prompt(prompt: bytes, *, long_wait: bool) -> tuple[Raw, list[Raw]]:
    stored = msgspec.json.decode(prompt, type=StoredPrompt)
    mark = LONG_MARK if long_wait else SHORT_MARK
    return stored.tools, _with_last_marked(stored.system, mark)


def _messages(agent: Agent, request: Request) -> list[bytes]:
    messages = agent.memory.messages
    compaction = request.compaction
    if not compaction:
        return messages.copy()
    messages = messages[: len(messages) - compaction.omit]
    if compaction.skip:  # a signature covers every earlier message
        lead = user_message([compaction.lead, request.text])
        messages = [lead, *without_thinking(messages[compaction.skip :])]
    return [*messages, user_message([compaction.ask])]


def _mark_before_wide_turn(messages: list[bytes], mark: CacheMark) -> None:
    """The last turn may have too many blocks for the server to find the entry before it."""
    blocks = 0
    for index in range(len(messages) - 1, 0, -1):
        blocks += messages[index].count(b'"type":')
        if not messages[index].startswith(ASSISTANT):
            continue
        before = messages[index - 1]
        if blocks > MAX_LOOKBACK_BLOCKS and not before.startswith(ASSISTANT):
            message = msgspec.json.decode(before, type=Message)
            message.content = _with_last_marked(message.content, mark)
            messages[index - 1] = encode(message)
        return


def _with_last_marked(blocks: list[Raw], mark: CacheMark) -> list[Raw]:
    *earlier, last = blocks
    fields = msgspec.json.decode(last, type=dict[str, Raw])
    return [*earlier, Raw(encode({**fields, "cache_control": mark}))]
