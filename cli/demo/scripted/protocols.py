"""The three protocols, by the path that serves each."""

from collections.abc import Callable, Container
from typing import NamedTuple

from cli.demo.scripted import chat, openai, responses, wire
from cli.demo.scripted.request import Json
from cli.demo.scripted.script import Reply


class Protocol(NamedTuple):
    name: str
    read: Callable[[Json, Container[str]], Json]  # a body, into Anthropic's shape
    whole: Callable[[Json], Json]  # a reply that is not streamed
    frames: Callable[[Json, Json], list[bytes]]  # one that is, given the request's body
    error: Callable[[Reply], Json]
    error_frame: Callable[[str], bytes]
    too_long: Callable[[int, int], Reply]


PROTOCOLS = {
    "/v1/messages": Protocol(
        "anthropic",
        read=lambda body, _: body,
        whole=lambda message: message,
        frames=lambda message, _: [wire.frame(event) for event in wire.events_of(message)],
        error=wire.error_of,
        error_frame=wire.error_frame,
        too_long=wire.too_long,
    ),
    **{
        path: Protocol(
            name,
            read=module.read,
            whole=module.whole,
            frames=module.frames,
            error=openai.error_of,
            error_frame=module.error_frame,
            too_long=openai.too_long,
        )
        for path, name, module in (
            ("/v1/chat/completions", "chat", chat),
            ("/v1/responses", "responses", responses),
        )
    },
}
