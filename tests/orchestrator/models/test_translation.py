"""What OpenAI's two protocols share."""

from types import SimpleNamespace

import pytest

from orchestrator.models.protocols.translation import Prompt


@pytest.mark.parametrize(
    ("text_only", "must_call", "choice"),
    [(False, False, None), (True, True, "none"), (False, True, "required")],
)
def test_a_choice_of_tool_is_sent_only_with_tools(text_only, must_call, choice):
    turn = SimpleNamespace(text_only=text_only, must_call=must_call)
    prompt = Prompt([], "", [], deferred={"late": b"{}"})
    assert prompt.tool_fields(turn, loaded=[]) == {}
    fields = prompt.tool_fields(turn, loaded=["late"])
    assert (bytes(fields["tools"]), fields.get("tool_choice")) == (b"[{}]", choice)
