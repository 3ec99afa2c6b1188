import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from events import kinds as k
from events.values import Profile, Prompt, Usage
from projections.views.display import first_line, visible
from projections.views.selection import Selection
from projections.views.trace import Trace, note_of

PROFILE = Profile(Prompt("", {}), "/ws")


def turn(agent, tokens, said, seconds=1.0, **arguments):
    block = {"type": "text", "text": said}
    if arguments:
        block = {"type": "tool_use", "id": "c", "name": said, "input": arguments}
    content = Raw(json.dumps([block], separators=(",", ":")).encode())
    return k.ModelTurn(content, "end_turn", Usage(tokens), seconds, agent=agent)


def brought(agent, parent, request):
    return [
        k.DelegationSpawned(parent, "c", PROFILE, "#" in agent, agent=agent),
        k.RequestReceived("look", request, parent, agent=agent),
        k.RequestStarted(request, agent=agent),
    ]


DELEGATION = [
    k.RequestReceived("Who validates?", 1, agent="Ana"),
    k.RequestStarted(1, agent="Ana"),
    turn("Ana", 1309, "delegar", 2.1, encargo="Which function validates the date?"),
    *brought("Ana#1", "Ana", 2),
    turn("Ana#1", 532, "leer", 0.9, ruta="dates.py"),
    k.ToolReturned("c", '"""Date parsing for the importer.\n\nCanción.', agent="Ana#1"),
    turn("Ana#1", 1985, "parse_day, in dates.py.", 1.4),
    k.ResultReturned(2, "done", "parse_day, in dates.py.", agent="Ana#1"),
    k.ToolReturned("c", "parse_day, in dates.py.", agent="Ana"),
    turn("Ana", 1454, "parse_day validates it."),
    k.ResultReturned(1, "done", "parse_day validates it.", Usage(dollars=0.02), agent="Ana"),
]


def printed(events, trace=None):
    trace = trace or Trace()
    return [str(line) for event in events for line in trace.feed(event) or ()]


def test_a_delegation_reads_as_the_manual_shows(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/history.md").read_text()
    shown = manual.partition("```\nrequest 1: ")[2].partition("```")[0]
    assert printed(DELEGATION)[1:] == shown.splitlines()[1:]


@pytest.mark.parametrize("start", range(len(DELEGATION)))
def test_a_trace_can_start_at_any_event(start):
    steps = [line for line in printed(DELEGATION[start:], Trace("Ana")) if "←" in line]
    whole = [line for line in printed(DELEGATION) if "←" in line]
    assert steps == whole[len(whole) - len(steps) :]


def test_agents_that_interleave_are_named_on_each_line():
    events = [*brought("Bruno", "Ana", 2), *brought("Ana#1", "Ana", 3), *brought("Ana#2", "Ana", 4)]
    events += [turn(name, 1, "hi") for name in ("Ana#1", "Bruno", "Bruno#1", "Ana#2")]
    assert [line for line in printed(events) if "←" in line] == [
        "    │ [Ana#1] ← text hi",
        "    │ [Bruno] ← text hi",
        "    │     │ [Bruno#1] ← text hi",
        "    │ [Ana#2] ← text hi",
    ]
    assert [line for line in printed(events, Trace("Bruno")) if "←" in line] == [
        "← text hi",
        "    │ ← text hi",
    ]


def test_a_file_that_a_subagent_names_but_never_opened_is_flagged():
    result = k.ResultReturned(2, "done", "see x.py", unread=("x.py",), agent="Ana#1")
    assert printed([result]) == ["    │ ! names but never opened: x.py"]


def test_a_calls_letters_are_shown_unescaped():
    assert printed([turn("Ana", 1, "leer", ruta="año.py")])[1] == '← call leer {"ruta": "año.py"}'


def test_the_text_filter_searches_what_was_cut_and_ignores_case_and_accents():
    assert printed(DELEGATION, Selection(text="CANCION")) == [
        '    │ [Ana#1] → observation """Date parsing for the importer.…'
    ]


def test_the_request_filter_keeps_what_the_request_brought_and_nothing_later():
    later = [k.RequestReceived("more", 3, agent="Ana"), k.RequestStarted(3, agent="Ana")]
    events = [*DELEGATION, *later, turn("Ana", 2000, "ok")]
    assert printed(events, Selection(request=1)) == printed(DELEGATION)
    assert printed(events, Selection(request=3))[-1] == "← text ok"


@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("\u202e\u2028\udc80ñ")))
def test_no_control_character_survives(text):
    assert visible(text).replace("\n", "").replace("\t", "").replace("\xa0", "").isprintable()
    assert "\n" not in first_line(text)


def test_a_note_of_orqs_names_orq_once_and_a_colleagues_is_shown_whole():
    text = "[orq] The user undid it."
    own = k.NoteAdded(text, agent="Ana", outside=True)
    assert note_of(own) == "note from orq: The user undid it."
    assert note_of(k.NoteAdded(text, sender="Bruno", agent="Ana")) == f"note from Bruno: {text}"
