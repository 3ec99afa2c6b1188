"""Markdown as a tree, whole and in pieces."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canvas.server.views.markdown import Draft, Element, highlight, render

LINES = [
    *("", "", "words **bold** `a|b`", "# Title", "===", "---", "- item", "  - inner", "1. one"),
    *("22. two", "> quote", "```py", "```", "~~~", "\tx = 1", "    indented", "a | b", "--|--"),
    *("[x]: http://example.test", "[x]", "<b>hi</b>", "ñ\r", "\x1b[2J\u2028"),
]


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node.children) for node in nodes)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=14), st.integers(1, 9))
def test_however_it_is_split_a_stream_is_drawn_as_the_text_so_far(lines, size):
    text, draft, drawn = "\n".join(lines), Draft(), []
    for start in range(0, len(text), size):
        draft.unsettled += text[start : start + size]
        settled, unsettled = draft.take()
        drawn += settled
        assert drawn + unsettled == render(text[: start + size])


@pytest.mark.parametrize("language", ["", "python", "make", "json", "console", "no-such"])
def test_code_keeps_every_character(language):
    code = "\n$ all:\n\tcc 'a'  \n\n" + "x" * 500
    assert text_of(highlight(code, language)) == code
    assert text_of(render(f"```{language}\r\n{code}\r\n```")) == code


@pytest.mark.parametrize(
    "text", ["__init__.py", "2**3**4", "src/**/a/**", "<b>hi</b>", "[x]: http://example.test"]
)
def test_what_only_looks_like_markup_is_kept(text):
    assert text_of(render(text)) == text


def test_only_web_addresses_are_links_and_an_image_is_never_fetched():
    link = Element("a", ["a"], {"href": "https://x.test/a", "title": "https://x.test/a"})
    assert render("![a](https://x.test/a)") == [Element("p", [link])]
    assert render("[a](src/a.py)") == [Element("p", ["a", " (src/a.py)"])]


@pytest.mark.parametrize(
    "text", ["> " * 5000 + "deep", "*a " * 3000 + "deep" + " b*" * 3000], ids=["quotes", "emphasis"]
)
def test_endless_nesting_is_no_error(text):
    assert "deep" in text_of(render(text))
