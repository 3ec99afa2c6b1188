import asyncio
import json

import pytest
from file_agent import KEY, TOOLS
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from events.values import Change, Need, Plan
from tools import pipeline
from tools.files.secrets import MASK
from tools.tool import Arguments, Outcome, OutOfBounds, Tool, ToolError


class Item(Arguments):
    """Not for the model."""

    title: str | None = Field(None, description="a name")


class Call(Arguments):
    items: list[Item] = Field(min_length=1)
    n: int = 0


def tool_that_gives(result):
    async def step(*_):
        if isinstance(result, BaseException):
            raise result
        return result

    return Tool("t", "read", "Does.", Call, step, step)


def inspect(result, arguments=b'{"items": [{}]}'):
    return asyncio.run(pipeline.inspect(tool_that_gives(result), arguments, None, (KEY,)))


def run(result):
    tool, stop = tool_that_gives(result), asyncio.Event()
    return asyncio.run(pipeline.run(tool, b'{"items": [{}]}', Plan(), None, stop, (KEY,), 1000))


def test_a_definition_is_compact_with_nested_models_in_place():
    item = {"type": "object", "properties": {"title": {"type": "string", "description": "a name"}}}
    assert pipeline.definition(tool_that_gives(None))["input_schema"] == {
        "type": "object",
        "properties": {"items": {"type": "array", "items": item}, "n": {"type": "integer"}},
        "required": ["items"],
    }


def test_the_file_tools_definitions_stay_short():
    assert len(json.dumps([pipeline.definition(tool) for tool in TOOLS.values()])) < 1300


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (b"{}", "items: Field required"),
        (b'{"items": [{"title": 1}]}', "items.0.title: Input should be a valid string"),
        (b'{"items": [{}], "path": 1}', "path: Extra inputs"),
        (b"[]", "should be an object"),
        (b'{"items', "Invalid JSON"),
        (b'{"items": [{"title": "\\ud800"}]}', "Invalid JSON"),
    ],
)
def test_arguments_that_miss_the_schema_never_reach_the_tool(arguments, says):
    text = inspect(OutOfBounds("reached"), arguments).text
    assert text.startswith("Error (schema): ")
    assert says in text
    assert text.endswith("Call t(items, n?).")


@pytest.mark.parametrize("step", [inspect, run])
@pytest.mark.parametrize(
    ("error", "start"),
    [
        (OutOfBounds("outside"), "Error (sandbox): outside"),
        (ToolError(KEY), f"Error (function): {MASK}"),
        (PermissionError(13, "Permission denied", "f"), "Error (function): Permission denied: f"),
        (KeyError(KEY), "Error (function): the tool failed unexpectedly (KeyError"),
    ],
)
def test_a_failure_is_an_observation_that_names_its_step(step, error, start, capsys):
    """A failure at any step says which step and why, and never ends the loop."""
    outcome = step(error)
    assert outcome.error
    assert outcome.text.startswith(start)
    assert KEY not in outcome.text + "".join(capsys.readouterr())


def test_cancellation_passes_through():
    with pytest.raises(asyncio.CancelledError):
        run(asyncio.CancelledError())


def test_a_plan_holds_no_secret_and_a_subject_is_never_cut():
    plan = inspect(Plan((Need("t", "run", KEY, (KEY,), rule=KEY),), preview=KEY + "x" * 10**6))
    assert KEY not in repr(plan)
    assert len(plan.preview) <= pipeline.MAX_PREVIEW_BYTES
    assert inspect(Plan((Need("t", "run", "x" * 10**6),))).error


def test_an_outcome_is_never_blank_and_holds_only_what_the_log_can_take():
    bodies = [b"fine", KEY.encode()]
    given = Outcome(" \n", seen={"\udcff": "1"}, changes=(Change("\udcff"),), bodies=bodies)
    assert run(given) == Outcome(
        "(no output)", seen={"?": "1"}, changes=(Change("?"),), bodies=[b"fine"]
    )


def test_long_output_keeps_its_head_and_tail():
    text = run(Outcome("FIRST" + "x" * 10**6 + "LAST")).text
    assert (text[:5], text[-4:], "bytes cut" in text) == ("FIRST", "LAST", True)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([KEY, "ñ", "😀", "\ud800", "x" * 9])), st.integers(0, 200))
def test_fitted_text_is_bounded_valid_and_shows_no_part_of_a_secret(parts, limit):
    text = pipeline.fit("".join(parts), (KEY,), limit)
    assert len(text.encode()) <= limit
    assert "FA" not in text
    assert "456" not in text.rpartition("...]")[2]
