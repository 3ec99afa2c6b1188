import asyncio
import os
import subprocess

import pytest
from commands import terms
from file_agent import KEY, FileAgent

from orchestrator.rules.permitting.permissions import judge
from tools import buscar
from tools.files.search import listing

NONE = "No matches"


@pytest.fixture
def agent(tmp_path):
    return FileAgent(tmp_path / "ws")


def search(agent, pattern, **arguments):
    return agent.call("buscar", patron=pattern, **arguments).text


def test_matches_come_in_order_as_path_line_and_text(agent):
    agent.put("src/b.py", "no\nx = 2\n")
    agent.put(".github/a:1.yml", "x = 1")
    agent.put("crlf", b"\xef\xbb\xbfx = 3\r\n")
    agent.put("wide", "x = 4\r\n".encode("utf-16"))
    assert search(agent, r"^x = \d$").splitlines() == [
        *(".github/a:1.yml:1:x = 1", "crlf:1:x = 3", "src/b.py:2:x = 2", "wide:1:x = 4")
    ]
    assert search(agent, "x", ruta="src") == search(agent, "x", ruta="src/b.py")
    assert search(agent, "x", ruta="src") == "src/b.py:2:x = 2"


@pytest.mark.parametrize("repository", [True, False])
def test_the_projects_ignore_files_apply_and_those_above_it_do_not(agent, repository):
    if repository:
        subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)
    agent.put("../.gitignore", "*.py\n")
    agent.put(".gitignore", "*.log\n/src/build/\n")
    for path in ("src/a.py", "src/a.log", "src/build/b.py"):
        agent.put(path, "ref:")
    assert search(agent, "ref:") == search(agent, "ref:", ruta="src") == "src/a.py:1:ref:"
    assert search(agent, "ref:", ruta="src/build") == "src/build/b.py:1:ref:"


def test_the_senders_ignore_file_applies_wherever_git_would_find_it(agent, tmp_path):
    (tmp_path / "mine").write_text("*.log\n/src/build/\n")
    (tmp_path / "more").write_text("[core]\nexcludesFile = ~/mine\n")
    (tmp_path / "settings").write_text("[include]\npath = more\n")
    agent.context.env = {"HOME": str(tmp_path), "GIT_CONFIG_GLOBAL": str(tmp_path / "settings")}
    for path in ("src/a.py", "src/a.log", "src/build/b.py"):
        agent.put(path, "ref:")
    assert search(agent, "ref:") == search(agent, "ref:", ruta="src") == "src/a.py:1:ref:"


def test_secret_files_and_links_are_skipped(agent):
    for path in (".env", "deep/Server.PEM", ".env.example", "../outside"):
        agent.put(path, "x")
    (agent.folder / "link").symlink_to(".env")
    (agent.folder / "out").symlink_to("../outside")
    assert search(agent, "x") == ".env.example:1:x"
    assert "holds secrets" in search(agent, "x", ruta=".env")
    assert "holds secrets" in search(agent, "x", ruta="link")


@pytest.mark.parametrize("rule", ["leer(private/**)", "buscar(private)", "leer( ./private/ )"])
def test_what_a_rule_denies_reading_is_not_searched(agent, rule):
    agent.context.deny = (rule, "editar(open)")
    for path in ("private/a", "private/new\n./line", "open"):
        agent.put(path, "x")
    assert search(agent, "x") == "open:1:x"
    for path in ("private/a", "private"):
        plan = agent.plan("buscar", patron="x", ruta=path)
        assert judge(plan, terms(deny=(rule,))).by == f"rule {rule}"


def test_a_pattern_is_never_an_option_and_a_bad_one_is_explained(agent):
    agent.put("-f", "--files")
    assert search(agent, "--files", ruta="-f") == "-f:1:--files"
    assert "unclosed group" in search(agent, "f(")
    assert search(agent, "a\nb").startswith("Error (function): patron is not a valid one-line")


def test_many_matches_and_long_lines_are_cut_and_say_so(agent):
    agent.put("many", "y\n" * 100_000)
    agent.put("min.js", "x" * 290 + KEY + "x" * 5_000_000)
    assert search(agent, "y").endswith("200 of 2000 or more matches. Narrow patron, ruta or glob.]")
    assert search(agent, "x") == f"min.js:1:{'x' * 290} [line cut]"


def test_what_cannot_be_searched_is_named(agent):
    os.mkfifo(agent.folder / "pipe")
    agent.put("bin", b"x\0")
    agent.put(os.fsdecode(b"\xff"), b"y\xf1")
    assert search(agent, "x").startswith(NONE)
    assert search(agent, "y") == "?:1:y\ufffd"
    assert "binary" in search(agent, "x", ruta="bin").removeprefix(NONE)[:30]
    assert "a pipe" in search(agent, "x", ruta="pipe")
    assert "does not exist" in search(agent, "x", ruta="no")


def test_an_empty_project_has_no_matches(agent):
    assert search(agent, "x").startswith(NONE)


def test_a_search_ends_when_stopped_or_out_of_time(agent, monkeypatch):
    plan, stop = agent.plan("buscar", patron="x"), asyncio.Event()
    stop.set()
    with pytest.raises(Exception, match="Interrupted"):
        asyncio.run(buscar.run(buscar.Buscar(patron="x"), plan, agent.context, stop))
    monkeypatch.setattr(listing, "MAX_SECONDS", -1)
    assert "narrower ruta" in search(agent, "x")


def test_a_pattern_that_is_no_regex_is_taken_as_text_if_that_finds_something(agent):
    agent.put("a.py", "def echo(text):\n")
    found = search(agent, "def echo(")
    assert found.startswith("a.py:1:def echo(text):") and "plain text" in found
    assert "not a valid" in search(agent, "def other(")
