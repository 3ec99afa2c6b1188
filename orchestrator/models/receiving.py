"""Reads one reply off a connection, within its bounds of time and size."""

import asyncio
from collections.abc import Callable, Container
from typing import TYPE_CHECKING

from events.values import Usage
from orchestrator.models.catalog import Tiers, count, usage_of
from orchestrator.models.outcome import Failure, Reply
from orchestrator.models.protocols.stream import Stream
from projections.state.messages import BYTES_PER_TOKEN

if TYPE_CHECKING:
    from orchestrator.models.sdks.transport import Connection
    from orchestrator.settings.schema import ModelSettings

OnDelta = Callable[[str, bool], None]  # the text, and whether it is thinking
Meter = Callable[[], Usage | None]  # what a reply has cost so far
MAX_STREAM_BYTES = 64 * 2**20
MAX_CONTENT_BYTES = 4 * 2**20
CLOSING_SECONDS = 1  # after the last event, for the sake of reusing the connection
TOO_BIG = Failure("final", "The model's reply is too large to keep. Lower model.max_output.")


async def receive(
    connection: "Connection",
    body: bytes,
    stream: Stream,
    settings: "ModelSettings",
    on_delta: OnDelta | None,
) -> Failure | None:
    size, response = 0, None
    now = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(settings.first_byte_seconds) as timer:
            response = await connection.post(body)
            while chunk := await response.content.readany():
                if (size := size + len(chunk)) > MAX_STREAM_BYTES:
                    return TOO_BIG
                text = stream.feed(chunk)
                if stream.thought and on_delta:
                    on_delta("".join(stream.thought), True)
                stream.thought.clear()
                if text and on_delta:
                    on_delta(text, False)
                if response.content.at_eof():
                    break
                if stream.over:
                    timer.reschedule(now() + CLOSING_SECONDS)
                elif stream.begun:  # before that, a server may still be reading the prompt
                    _postpone(timer, now(), settings.idle_seconds)
        if not stream.over:
            stream.end()
    except Exception as error:
        if stream.over:
            return None
        if timer.expired():
            name = "idle_seconds" if stream.begun else "first_byte_seconds"
            silence = f"The model was silent for {getattr(settings, name):g} s."
            return Failure("passing", f"{silence} If it is only slow, raise model.{name}.")
        if response and isinstance(error, ValueError | RecursionError):
            return _malformed(error)
        raise
    finally:
        if response:
            response.release()  # closes a connection that was not read to its end
    kind = response.headers.get("content-type", "") if not stream.over else ""
    if kind and "event-stream" not in kind:
        return Failure("final", f"{connection.endpoint} sent {kind}, not a stream of events.")
    return None


def spent_on(
    stream: Stream, tiers: Tiers | None, prompt_tokens: int, *, long_cache: bool
) -> Usage | None:
    """Tokens are estimated where the server counted none, or the reply broke off first."""
    if not (stream.usage or stream.begun):
        return None
    counts = stream.usage or {"input_tokens": prompt_tokens}
    if long_cache and not counts.get("cache_creation"):  # OpenRouter does not say which it wrote
        written = count(counts, "cache_creation_input_tokens")
        counts = counts | {"cache_creation": {"ephemeral_1h_input_tokens": written}}
    if stream.stop and "output_tokens" in counts:
        return usage_of(tiers, counts)
    output = max(stream.written() // BYTES_PER_TOKEN, count(counts, "output_tokens"))
    return usage_of(tiers, counts | {"output_tokens": output})


def _postpone(timer: asyncio.Timeout, now: float, seconds: float) -> None:
    """To `seconds` from now, or up to 1% more: moving a timer costs as much as reading a delta."""
    if not seconds <= (timer.when() or 0) - now <= seconds * 1.01:
        timer.reschedule(now + seconds * 1.01)


def reply_of(
    stream: Stream, usage: Usage | None, used_ids: Container[str], seconds: float, origin: str
) -> Reply | Failure:
    if not (stream.over and stream.stop):
        return Failure("passing", "The model's stream ended before its reply did.")
    try:
        content = stream.content(used_ids)
    except (ValueError, RecursionError) as error:
        return _malformed(error)
    if len(content) > MAX_CONTENT_BYTES:
        return TOO_BIG
    return Reply(
        content,
        stream.stop[:64],
        usage or Usage(),
        round(seconds, 3),
        stream.detail[:200],
        origin="" if stream.portable else origin,
    )


def _malformed(error: Exception) -> Failure:
    return Failure("passing", f"The model's stream is malformed: {error}.")
