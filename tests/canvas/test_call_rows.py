"""A panel's rows say of a call what the terminal says."""

from canvas.server.views.transcript import Transcript
from events import kinds as k
from events.values import Facts


def rows_of(by, **result):
    began = k.CallRelayed("c", "ejecutar", b'{"comando": "x"}', by=by, agent="Ana", seq=1)
    ended = k.ToolReturned("c", "", False, agent="Ana", seq=2, **result)
    transcript = Transcript()
    return [row.state for event in (began, ended) for row in transcript.feed(event)]


def test_a_hook_has_a_row_only_if_it_has_news():
    assert rows_of("hook", exit=0) == []
    assert rows_of("hook", exit=1) == ["failed"]


def test_a_failure_behind_a_pipe_is_marked():
    assert rows_of("check", exit=0, facts=Facts(piped_exit=1)) == ["open", "failed"]
