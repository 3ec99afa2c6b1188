"""The one view of a call: what tools report, and what a reader is shown of it."""

import msgspec
import pytest
from harness import call
from msgspec import Raw

from events import kinds as e
from events.values import Facts
from projections.views.call import Calls, CallView
from tools.files.editing.preview import line_counts
from tools.pipeline import MAX_LOGGED_DIFF_CHARS


def ended(orq, sent):
    calls = Calls()
    events = [msgspec.json.decode(msgspec.json.encode(x), type=e.Event) for x in orq.events(sent)]
    return [view for event in events for view in calls.feed(event) if view.state != "open"]


def test_each_tools_call_reads_as_a_verb_a_subject_and_an_outcome(orq, model):
    orq.write("f", "a\nb\nc\n")
    model.on(
        "go",
        call("leer", ruta="f"),
        call("leer", ruta="f", desde=2, lineas=1),
        call("buscar", patron="[ab]"),
        call("editar", viejo="b", nuevo="X\nY", ruta="f"),
        call("escribir", ruta="g", contenido="row\n" * 3000),
        call("ejecutar", comando="echo ..; echo '== 298 passed =='"),
        call("ejecutar", comando="echo 1 failed; false"),
        call("ejecutar", comando="true"),
        call("ejecutar", comando="false | cat"),
        call("leer", ruta="."),
        "done",
    )
    views = ended(orq, orq.send("go", yes=True))
    assert [(view.verb, view.subject, view.outcome) for view in views[:-1]] == [
        ("read", "f", "3 lines"),
        ("read", "f", "1 line"),
        ("search", "[ab]", "2 matches"),
        ("edit", "f", "+2 -1"),
        ("write", "g", "+3000 -0"),
        ("run", "echo ..; echo '== 298 passed =='", "298 passed"),
        ("run", "echo 1 failed; false", "1 failed (exit 1)"),
        ("run", "true", "exit 0"),
        ("run", "false | cat", "exit 1, hidden by the pipe"),
    ]
    edit, write = views[3:5]
    assert edit.diff.endswith(" a\n-b\n+X\n+Y\n c\n") and edit.paths == ["f"]
    assert len(write.diff) <= MAX_LOGGED_DIFF_CHARS and write.diff.endswith("+row\n[... cut ...]\n")
    assert (views[6].state, views[6].output) == ("failed", "1 failed\n[exit 1]")


def test_no_secret_is_among_the_facts(orq, model):
    orq.write("cfg", f"n=1\nkey={model.key}\n")
    model.on(
        "go",
        call("leer", ruta="cfg"),
        call("editar", ruta="cfg", viejo="n=1", nuevo="n=2"),
        call("ejecutar", comando="cat cfg"),
        "done",
    )
    _, edit, command = ended(orq, orq.send("go", yes=True))
    assert "key=" in edit.diff and "key=" in command.outcome
    assert model.key not in edit.diff + command.outcome


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("", "a\n", (1, 0)),
        ("a\n", "", (0, 1)),
        ("a", "a\n", (1, 1)),
        ("a\nb\n", "b\na\n", (1, 1)),
        ("x\n" * 50_000 + "a\n" + "y\n" * 50_000, "x\n" * 50_000 + "y\n" * 50_000, (0, 1)),
        ("x\n" * 50_000, "y\n" * 50_000, (None, None)),
    ],
    ids=range(6),
)
def test_an_edits_lines_are_counted_exactly_or_not_at_all(old, new, counts):
    assert line_counts(old, new) == counts


def test_a_result_with_no_facts_or_no_known_call_still_reads():
    calls = Calls()
    (check,) = calls.feed(e.CallRelayed("c", "ejecutar", Raw(b"[1]"), "check", agent="Ana"))
    assert (check.verb, check.subject, check.state, check.outcome) == ("check", "", "open", "")
    (other,) = calls.feed(e.ToolReturned("c", "Changed f.\nmore", agent="Bo"))
    assert (other.tool, other.outcome, other.diff) == ("", "Changed f.", "")


def test_unrecorded_changes_are_a_field_and_only_old_logs_say_so_in_words():
    def unrecorded(text, facts):
        result = e.ToolReturned("c", text, facts=facts, agent="Ana")
        return CallView("c", result=result).facts.unrecorded

    words = "[orq could not record which files this changed]\n[exit 0]"
    assert unrecorded("reworded", Facts(unrecorded=True)) and unrecorded(words, None)
    assert not unrecorded(words, Facts())  # a command printed them


def test_a_servers_tool_is_never_labelled_with_a_guessed_argument():
    given = b'{"path": "a.txt", "content": "hi", "lines": [1]}'
    assert CallView("c", "mcp__fs__write", given).subject == "path=a.txt content=hi lines=[1]"
    assert CallView("c", "mcp__fs__write", given, subject_argument="path").subject == "a.txt"
