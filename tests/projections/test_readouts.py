"""What the projections tell a reader: `mirar`'s account, given names, and times."""

from itertools import islice

from msgspec import Raw

from events import kinds as e
from projections.state import names
from projections.views.activity import activity
from projections.views.display import duration


def test_an_account_has_words_calls_and_exits_but_no_observation_or_cancelled_task():
    account = activity(
        [
            e.RequestReceived("build", 1, agent="Bo"),
            e.RequestStarted(1, agent="Bo"),
            e.RequestReceived("withdrawn", 2, agent="Bo"),
            e.ResultReturned(2, "cancelled", "Cancelled.", agent="Bo"),
            e.RequestReceived("next", 3, "Ana", agent="Bo"),
            e.ProgramReported("said", "On it.", agent="Bo"),
            e.CallRelayed("c", "execute", Raw(b'{"command": "make"}'), "own", agent="Bo"),
            e.ToolReturned("c", "private output", exit=2, agent="Bo"),
        ]
    )
    assert account.splitlines() == [
        "queued, received from Ana: next",
        "",
        "received from the user: build",
        "said: On it.",
        "called execute make",
        "  exit 2",
    ]


def test_an_account_from_mid_session_names_a_new_tools_declared_subject():
    move = e.CallRelayed("c", "mover", Raw(b'{"a": "new", "de": "old"}'), "program", agent="Bo")
    assert activity([move], {"mover": "de"}) == "called mover old"


def test_given_names_never_run_out_or_repeat_and_are_all_valid():
    taken = set()
    for name in islice(names.unused(taken), 3000):
        assert names.key(name) not in taken and not names.problem(name)
        taken.add(names.key(name))
    assert len(taken) == 3000 and "latest session" in names.problem("Last")


def test_a_duration_has_its_two_largest_units():
    shown = [duration(seconds) for seconds in (-1, 59.9, 61, 3660, 90_000)]
    assert shown == ["0s", "59s", "1m 01s", "1h 01m", "1d 1h"]
