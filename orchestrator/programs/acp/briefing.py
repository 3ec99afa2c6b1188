"""The text that an outside program is sent: the part of M that it has not had. Pure."""

import msgspec

from projections.state.messages import ASSISTANT, user_text
from projections.state.session import Agent

MAX_TRANSCRIPT_CHARS = 100_000
EARLIER = "Your conversation so far, for reference only. Do not do any of it again:"
UNSENT = "This never reached you, and its request has ended. It is for reference only:"


def system_text(prompt: bytes) -> str:
    return "\n\n".join(block["text"] for block in msgspec.json.decode(prompt)["system"])


def next_text(agent: Agent, prompt: bytes, remembers: bool) -> str:
    messages, parts = agent.memory.messages, []
    if not remembers:
        parts += [agent.profile.intro, system_text(prompt)]
    if agent.prompted and not remembers:
        told = "\n\n".join(map(_quoted, messages[: agent.prompted]))
        told += "".join(f"\n\n{_quoted(m)}" for m in messages[agent.prompted :] if _is_own(m))
        parts += [EARLIER, told[-MAX_TRANSCRIPT_CHARS:], "Now:"]
    unsent = [user_text(message) for message in messages[agent.prompted :] if not _is_own(message)]
    request = agent.queue[0]
    opening = [n for n, text in enumerate(unsent) if text.endswith(request.text)]
    if opening and not request.turns and (stale := unsent[: opening[-1]]):
        unsent[: len(stale)] = [UNSENT, *stale, "Now:"]
    text = "\n\n".join(filter(None, parts + unsent))
    return f"Task: {text}" if text.lstrip().startswith("/") else text  # not one of its commands


def _is_own(message: bytes) -> bool:
    return message.startswith(ASSISTANT)


def _quoted(message: bytes) -> str:
    return f"{'You answered' if _is_own(message) else 'You were told'}: {user_text(message)}"
