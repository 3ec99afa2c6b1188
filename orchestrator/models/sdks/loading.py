"""Imports an SDK, which takes seconds: call it in a thread."""

import gc
import os
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput
from orchestrator.models.sdks.on_demand import import_on_demand
from orchestrator.models.server import Server

if TYPE_CHECKING:
    from orchestrator.models.sdks.transport import Connection

Connect = Callable[[Server, str, ssl.SSLContext | bool], "Connection"]
# An SDK would apply the daemon's own to every sender.
AMBIENT = (
    *("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_LOG", "OPENAI_CUSTOM_HEADERS", "OPENAI_LOG"),
    *("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"),
)
NO_OPENAI = "This protocol needs orq's `openai` extra. Install orq again with `.[standard]`."


def load(maker: str) -> Connect:
    """The collector need not walk its thousands of classes, as they load or ever after."""
    for name in AMBIENT:
        os.environ.pop(name, None)
    import_on_demand(maker)
    gc.disable()
    try:
        return _imported(maker)
    finally:
        gc.freeze()
        gc.enable()


def _imported(maker: str) -> Connect:
    if maker == "anthropic":
        from orchestrator.models.sdks.anthropic_sdk import AnthropicConnection

        return AnthropicConnection
    try:
        from orchestrator.models.sdks.openai_sdk import OpenAIConnection
    except ImportError as error:
        raise BadInput(NO_OPENAI) from error
    return OpenAIConnection
