"""An agent starts with the project's instruction files."""

import pytest

from orchestrator.settings.instructions import MAX_CHARS, of_project


def project_file(folder, deny=()):
    return of_project(folder, deny).text


def test_agents_md_comes_before_claude_md(files):
    assert project_file(files.project) == ""
    files.write("CLAUDE.md", "claude")
    assert project_file(files.project) == "claude"
    files.write("AGENTS.md", b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert project_file(files.project) == "one\ntwo\n\nContents of CLAUDE.md:\n\nclaude"


def test_imports_are_relative_to_their_file_and_come_once(files):
    files.write("AGENTS.md", "See @docs/a.md, and (@docs/b.md).")
    files.write("docs/a.md", "AAA @b.md @../AGENTS.md @c.md")
    files.write("docs/b.md", "BBB @a.md")
    files.write("docs/c.md", "CCC")
    text = project_file(files.project)
    assert [text.count(word) for word in ("See", "AAA", "BBB", "CCC")] == [1, 1, 1, 1]


@pytest.mark.parametrize("text", ["`@a.md`", "` @a.md `", "```\n@a.md\n```", "me@a.md", "@gone"])
def test_what_is_not_an_import_stays_text(files, text):
    files.write("a.md", "imported")
    files.write("AGENTS.md", text)
    assert project_file(files.project) == text


def test_nothing_secret_or_outside_is_pulled_in_even_through_a_link(files):
    outside = files.write("../outside.md", "private")
    files.write(".git/config", "private")
    (files.folder / "out.md").symlink_to(outside)
    (files.folder / "env.md").symlink_to(files.write(".env", "private"))
    files.write(
        "CLAUDE.md", text := f"@.env @env.md @out.md @../outside.md @{outside} @.git/config"
    )
    (files.folder / "AGENTS.md").symlink_to(outside)
    assert project_file(files.project) == text
    assert "AGENTS.md is left out" in files.load().warnings[0]


def test_a_file_that_a_rule_denies_is_not_imported(files):
    files.write("AGENTS.md", "@private/a.md @b.md")
    files.write("private/a.md", "hidden")
    files.write("b.md", "shown")
    text = project_file(files.project, deny=("leer(private/**)",))
    assert "shown" in text and "hidden" not in text


def test_a_long_project_file_is_cut_and_says_so(files):
    files.write("AGENTS.md", "@a.md @b.md")
    files.write("a.md", "a" * MAX_CHARS)
    files.write("b.md", "b" * MAX_CHARS)
    text = project_file(files.project)
    assert len(text) < MAX_CHARS + 100
    assert text.endswith("Read a.md, b.md for the rest.]")
