"""Which calls the log is synced for."""

import pytest

from events.values import Plan, Profile, Prompt
from projections.state.session import Agent, Call


@pytest.mark.parametrize(
    ("kind", "read_only", "remote", "synced"),
    [
        ("read", False, False, False),
        ("run", True, False, False),
        ("run", True, True, True),
        ("run", False, False, True),
        ("change", False, False, True),
    ],
)
def test_only_a_call_that_is_harmless_to_repeat_goes_unsynced(kind, read_only, remote, synced):
    agent = Agent("Ana", Profile(Prompt("", {}, 0), "/project", remote=remote), 0.0)
    call = Call("1", "tool", b"{}", kind, plan=Plan(read_only=read_only))
    assert agent.must_sync(call) == synced
