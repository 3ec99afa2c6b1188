"""The seam: all that the rest of orq needs of a protocol."""

from collections.abc import Callable
from typing import NamedTuple

from events.values import Api
from orchestrator.models.protocols import chat, messages, responses
from orchestrator.models.protocols.stream import Stream
from orchestrator.models.server import Server
from orchestrator.rules.request_body import Turn


class Protocol(NamedTuple):
    title: str
    path: str  # from the server's address
    body: Callable[[Turn, Server, str], bytes]  # the last names the server, as a reply's `origin`
    stream: Callable[[], Stream]


PROTOCOLS: dict[Api, Protocol] = {
    "anthropic": Protocol("Messages", "/v1/messages", messages.body, messages.MessagesStream),
    "chat": Protocol("Chat Completions", "/chat/completions", chat.body, chat.ChatStream),
    "responses": Protocol("Responses", "/responses", responses.body, responses.ResponsesStream),
}
