"""The rows that `send` and `chat` draw for an agent's events."""

from unittest.mock import Mock

import pytest

from cli.chat.conversation import Conversation
from cli.terminal import steps
from cli.terminal.work import Work
from events import kinds as k
from events.values import Change, Facts, Plan, Usage
from projections.views.call import CallView


def drawn(*events):
    work = Work("Ana", conversation=True)
    ending = k.ResultReturned(1, "done", "", Usage(), agent="Ana")
    for event in (k.RequestStarted(1, agent="Ana"), *events, ending):
        work.feed(event)
    return "\n".join(work.take())


def changed(*changes):
    return k.ToolReturned("c", "", changes=changes, agent="Ana")


def test_a_scratch_file_that_is_gone_again_is_no_changed_file():
    made, removed = changed(Change("tmp", "", "1")), changed(Change("tmp", "1", ""))
    assert "1 file changed" in drawn(made) and "no file changed" in drawn(made, removed)


def test_an_empty_folder_that_a_check_leaves_is_no_changed_file():
    both = changed(Change("a.py", "1", "2"), Change(".benchmarks", "", "3", kind="folder"))
    assert "1 file changed" in drawn(both)
    lost = changed(Change("node_modules", "1", "", kind="folder", lost="remade"))
    assert "no file changed" not in drawn(lost)


def test_what_undo_cannot_bring_back_is_said():
    rows = drawn(changed(Change("node_modules", kind="folder", lost="remade")))
    assert "! Undo cannot bring back what was in node_modules/" in rows


def test_a_change_beside_a_background_command_is_not_put_down_to_the_agent():
    def beside(change):
        return drawn(k.FilesChanged("program", (change,), 1, agent="Ana"))

    assert "while a background command ran: a" in beside(Change("a", "", "1", background=True))
    assert "topic" not in beside(Change("refs/heads/topic", "", "1", kind="git", background=True))


def test_the_last_row_of_tries_has_the_checks_verdict():
    assert "check passed" in drawn(k.AttemptIntegrated(1, 2, agent="Ana"))


def test_coming_back_shows_what_an_answer_was_to():
    work = Work("Ana", conversation=True)
    work.look_back([k.QuestionAsked(1, "question", "c", "Which name?", Plan(), agent="Ana")])
    assert work.take() == ["? Which name?"]


@pytest.mark.parametrize("room", [40, 58, 78, 198])
def test_a_failures_last_line_is_shown_once_and_whole(room):
    last = "ls: cannot access 'nope': No such file or directory"
    result = k.ToolReturned("c", last, exit=2, facts=Facts(last_line=last), agent="Ana")
    call = CallView("c", "ejecutar", b'{"comando": "ls nope"}', result=result)
    step, *below = (
        "".join(text for text, _ in row)
        for row in (steps.step(call, room), *steps.evidence(call, room))
    )
    assert "exit 2" in step and len(step) <= room and "".join([step, *below]).count(last) == 1


def test_a_question_waits_for_the_events_that_lead_up_to_it():
    listed = Mock(id="s-1", kind="question", chain=["Ana"], text="Which?", at=2.0, preview="")
    listed.configure_mock(options=[], rules=[], line=None)
    chat = Conversation(Mock(), {}, {}, None)
    chat.display, chat.work = Mock(), Work("Ana", conversation=True)
    chat._see([], [listed])
    assert not chat.choices
    chat._logged(k.QuestionAsked(1, "question", "c", "Which?", Plan(), agent="Ana", at=2.0))
    chat._see([], [listed])
    assert chat.choices.question == "s-1"
