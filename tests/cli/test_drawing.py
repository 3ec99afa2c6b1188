"""Text as a terminal gets it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cli.chat.completion import best_matches
from cli.terminal import steps
from cli.terminal.markdown import Markdown, render
from cli.terminal.output import numbered
from cli.terminal.width import STYLING, fit, width
from events.kinds import ToolReturned
from projections.views.call import CallView
from tools.files.editing.preview import unified_diff

PIECES = [
    "```",
    "py",
    "|",
    "---",
    "\n",
    "\r\n",
    "**",
    "*",
    "`",
    "# ",
    "- ",
    "a",
    " ",
    "漢",
    "\x1b[",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def plain(text, columns=80):
    return STYLING.sub("", "\n".join(render(text, columns, colour=True)))


@pytest.mark.parametrize(
    "text",
    [
        "shop/__init__.py and __main__ and _private_",
        "f(*args, **kwargs) and 2*3*4 and a * b * c",
        "src/**/*.py and **/*.js or *.md, *.txt",
        r"Vec<String> [/x] &amp; C:\_x\*.y rows[0](a)",
    ],
)
def test_what_may_be_content_is_never_taken_for_a_mark(text):
    assert plain(text) == text


def test_marks_are_drawn_and_link_targets_kept():
    text = "# Top\n- **a** *b* `**c**` [d](https://e.example/_f_)\n```py\n  x = '`y`'\n\n```"
    assert plain(text) == "Top\n• a b **c** d (https://e.example/_f_)\n  x = '`y`'\n"


@pytest.mark.parametrize("columns", [30, 60, 200])
def test_a_table_cuts_no_cell_at_any_width(columns):
    path = "services/billing/shop/handlers/__init__.py"
    drawn = plain(f"| file | note |\n|---|---|\n| {path} | `a|b` |\n| 漢字 | also fine |", columns)
    assert path in drawn and "a|b" in drawn and "---" not in drawn


@given(TEXTS, st.integers(1, 9))
def test_streaming_draws_the_same_rows_and_obeys_no_control(text, size):
    page = Markdown(30, colour=False)
    rows = [row for at in range(0, len(text), size) for row in page.feed(text[at : at + size])]
    assert rows + page.close() == render(text, 30, colour=False)
    assert "\x1b" not in "".join(rows)


@given(st.lists(TEXTS, max_size=3), st.integers(1, 30))
def test_a_fitted_row_fits(texts, room):
    row = "".join(text for text, _ in fit([(text, "") for text in texts], room))
    assert width(row) <= room and row.isprintable()


def test_a_files_own_name_ranks_first():
    paths = ["a/cart/x.py", "core/art.py", "deep/down/Cart.py", "other.py"]
    assert best_matches(paths, "cart") == ["deep/down/Cart.py", "a/cart/x.py", "core/art.py"]


LINES = st.lists(st.sampled_from(["a", "b", "", "-- a/x", "++ b/x", "@@ -1 +1 @@"]), max_size=40)


@given(LINES, LINES)
def test_each_number_of_a_diff_is_that_lines_place_in_its_file(old, new):
    diff = unified_diff("x", *("".join(f"{line}\n" for line in side) for side in (old, new)))
    for number, line, style in numbered(diff.splitlines()[2:]):
        if line != "…":
            assert (old if style == "red" else new)[int(number) - 1] == line[1:]


def test_why_a_call_failed_is_whole_on_a_narrow_screen():
    cause = "src/click/exceptions.py changed since you read it (Bruno edited it)."
    result = ToolReturned("c", f"Error (function): {cause}", error=True, agent="Ana")
    rows = steps.evidence(CallView("c", "editar", result=result), 40)
    assert " ".join(row[1][0] for row in rows) == cause and len(rows) == 2


@pytest.mark.parametrize(("exit", "shown"), [(0, False), (2, True)])
def test_a_hook_that_has_nothing_to_say_has_no_row(exit, shown):
    result = ToolReturned("c", "", exit=exit, agent="Ana")
    assert CallView("c", "hook", by="hook", result=result).is_news == shown
