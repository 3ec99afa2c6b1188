"""Which calls the log is synced for, and which need not wait for their commit."""

import pytest

from events.values import Plan, Profile, Prompt
from orchestrator.engine.engine import _only_looks
from orchestrator.rules.due import Run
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


@pytest.mark.parametrize(
    ("name", "kind", "remote", "at_once"),
    [
        ("leer", "read", False, True),
        ("leer", "read", True, False),
        ("mcp__files__read", "read", False, False),
        ("ejecutar", "run", False, False),
        ("escribir", "change", False, False),
    ],
)
def test_only_a_read_of_local_files_starts_before_its_commit(name, kind, remote, at_once):
    agent = Agent("Ana", Profile(Prompt("", {}, 0), "/project", remote=remote), 0.0)
    agent.calls["1"] = Call("1", name, b"{}", kind, plan=Plan(read_only=True))
    assert _only_looks(agent, Run("1")) == at_once
