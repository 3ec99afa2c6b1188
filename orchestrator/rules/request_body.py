"""What a model is asked, and its body in Anthropic's protocol: logged bytes, copied once.

The prompt is marked for the cache, so that agents with the same one share it, and the top-level
mark writes an entry that the next turn reads.
"""

from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from events.codec import encode
from events.values import Model, Part
from orchestrator.rules import reminders
from projections.state.messages import ASSISTANT, Memory, user_message, without_signed
from projections.state.session import Agent, Request, Session

CacheMark = dict[str, str]
SHORT_MARK: CacheMark = {"type": "ephemeral"}
LONG_MARK: CacheMark = {"type": "ephemeral", "ttl": "1h"}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
MIN_THINKING_TOKENS = 1024
MAX_LOOKBACK_BLOCKS = 16  # the server looks for the last entry about 20 blocks back
MAX_CACHED_PROMPTS = 256
# An hour's cache costs 0.75 more on each turn's new tokens, and a lost one 1.15 on all of them.
LONG_CACHE_TURNS = 50  # after a pause that the short cache did not outlast


class Turn(Struct, kw_only=True, gc=False):
    """One request to a model, in no protocol yet."""

    model: Model
    max_output: int  # tokens
    prompt: bytes  # the stored object with the agent's `tools` and `system`
    intro: str
    messages: list[bytes]
    memory: Memory | None  # if `messages` are its own, which only ever grow
    origins: Mapping[bytes, str]
    refused: Mapping[Part, int]
    long_cache: bool
    text_only: bool
    must_call: bool = False
    session: str
    agent: str

    @property
    def mark(self) -> CacheMark:
        return LONG_MARK if self.long_cache else SHORT_MARK

    @property
    def cache_key(self) -> str:
        return f"{self.session}-{crc32(self.agent.encode()):x}"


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
    thinking: Mapping[str, object] | None = None
    output_config: dict[str, str] | None = None
    tool_choice: dict[str, str] | None = None
    stream: bool
    cache_control: CacheMark | None = None
    tools: Raw
    system: list[Raw]


def turn_of(session: Session, agent: Agent, prompt: bytes) -> Turn:
    request = agent.queue[0]
    model = session.model(request)
    refused = session.refused(model)
    pauses = (
        agent.paused_at_turn is not None and agent.turns - agent.paused_at_turn < LONG_CACHE_TURNS
    )
    return Turn(
        model=model,
        max_output=refused.get("max_tokens", model.max_output),
        prompt=prompt,
        intro=agent.profile.intro,
        messages=_messages(agent, request),
        memory=None if request.compaction else agent.memory,
        origins=agent.memory.origins,
        refused=refused,
        # Waiting on colleagues outlasts five minutes.
        long_cache=(pauses or bool(request.round)) and "long_cache" not in refused,
        # It costs the cache, so only after a miss.
        text_only=bool(request.compaction and request.bad_replies) and "tool_choice" not in refused,
        must_call=reminders.must_call(agent) and "tool_choice" not in refused,
        session=session.id,
        agent=agent.name,
    )


def request_body(turn: Turn) -> bytes:
    model, refused = turn.model, turn.refused
    mark = None if "cache" in refused else turn.mark
    tools, system = _marked_prompt(turn.prompt, marked=bool(mark), long_cache=turn.long_cache)
    if turn.intro:  # after the mark, since no other agent has the same
        system = [*system, Raw(encode({"type": "text", "text": turn.intro}))]
    head = Head(
        model=model.name,
        max_tokens=turn.max_output,
        stream=True,
        cache_control=None if "top_cache" in refused else mark,
        tools=tools,
        system=system,
    )
    if "thinking" not in refused:
        head.thinking = _thinking(turn)
    if model.effort and "effort" not in refused:
        head.output_config = {"effort": model.effort}
    if turn.text_only:
        head.tool_choice = {"type": "none"}
    elif turn.must_call:
        head.tool_choice = {"type": "any"}
    messages = turn.messages.copy()
    if mark:
        _mark_before_wide_turn(messages, mark)
    if mark and not head.cache_control and not messages[-1].startswith(ASSISTANT):
        messages[-1] = _marked(messages[-1], mark)
    return joined(head, b"messages", messages)


def joined(head: object, name: bytes, messages: list[bytes]) -> bytes:
    """The JSON around the messages goes onto the first and last, so that one join copies them."""
    opening = b'%b,"%b":[' % (encode(head).removesuffix(b"}"), name)
    closing = b"]}"
    messages[0] = opening + messages[0]
    messages[-1] = messages[-1] + closing
    return b",".join(messages)


def _thinking(turn: Turn) -> Mapping[str, object] | None:
    if turn.model.thinking == "adaptive":
        return ADAPTIVE
    budget = turn.max_output // 2
    if turn.model.thinking == "budget" and budget >= MIN_THINKING_TOKENS:
        return {"type": "enabled", "budget_tokens": budget}
    return None


@lru_cache(MAX_CACHED_PROMPTS)
def _marked_prompt(prompt: bytes, *, marked: bool, long_cache: bool) -> tuple[Raw, list[Raw]]:
    stored = msgspec.json.decode(prompt, type=StoredPrompt)
    if not marked:
        return stored.tools, stored.system
    return stored.tools, _with_last_marked(stored.system, LONG_MARK if long_cache else SHORT_MARK)


def _messages(agent: Agent, request: Request) -> list[bytes]:
    messages = agent.memory.messages
    compaction = request.compaction
    if not compaction:
        return messages
    messages = messages[: len(messages) - compaction.omit]
    if compaction.skip:  # a signature covers every earlier message
        lead = user_message([compaction.lead, request.text])
        messages = [lead, *without_signed(messages[compaction.skip :])]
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
            messages[index - 1] = _marked(before, mark)
        return


def _marked(data: bytes, mark: CacheMark) -> bytes:
    message = msgspec.json.decode(data, type=Message)
    message.content = _with_last_marked(message.content, mark)
    return encode(message)


def _with_last_marked(blocks: list[Raw], mark: CacheMark) -> list[Raw]:
    *earlier, last = blocks
    fields = msgspec.json.decode(last, type=dict[str, Raw])
    return [*earlier, Raw(encode({**fields, "cache_control": mark}))]
