import os

import pytest
from file_agent import FileAgent
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from tools.files import paths
from tools.tool import ToolError


@pytest.fixture
def agent(tmp_path):
    agent = FileAgent(tmp_path / "ws")
    agent.put("src/a.py", "inside")
    agent.put("../ws2/a.py", "outside")
    for name, target in {"out": "../ws2", "in": "src", "loop": "loop", "gone": "../new"}.items():
        (agent.folder / name).symlink_to(target)
    return agent


@pytest.mark.parametrize(
    "path",
    [
        *("../ws2/a.py", "{root}2/a.py", "out/a.py", "src/../../ws2/a.py", "gone"),
        *("loop/../out/a.py", "loop", "~/bin/x", "~", "$HOME/x", " ", "a\0b", "a\nb", "a/" * 3000),
    ],
    ids=lambda path: repr(path[:20]),
)
def test_a_path_that_is_not_in_the_project_is_refused_by_every_tool(agent, path):
    """File tools reach only the project, by real path."""
    path, before = path.format(root=agent.folder), sorted(os.walk(agent.folder.parent))
    calls = {
        "leer": {},
        "buscar": {"patron": "o"},
        "escribir": {"contenido": "x"},
        "editar": {"viejo": "outside", "nuevo": "x"},
    }
    for tool, arguments in calls.items():
        assert agent.call(tool, ruta=path, **arguments).text.startswith("Error (sandbox): ")
    assert sorted(os.walk(agent.folder.parent)) == before


def test_every_spelling_of_a_file_has_one_subject(agent):
    for path in ("./src//a.py", "src/../src/a.py", f"{agent.folder}/src/a.py", "../ws/src/a.py"):
        (need,) = agent.plan("leer", ruta=path).needs
        assert (need.subject, need.aliases, need.free) == ("src/a.py", (), True)
    (need,) = agent.plan("leer", ruta="in/a.py").needs
    assert (need.subject, need.aliases) == ("src/a.py", ("in/a.py",))


def test_no_path_resolves_outside_the_project(agent):
    parts = ["..", ".", "", "src", "a.py", "out", "in", "loop", "gone", "ws", "ws2", "~"]
    start = st.sampled_from(["", "", f"{agent.folder}/", f"{agent.folder.parent}/"])

    @settings(derandomize=True, max_examples=500, deadline=None, database=None)
    @given(start, st.lists(st.sampled_from(parts) | st.text(max_size=2), max_size=6))
    def check(start, parts):
        try:
            place = paths.resolve(start + "/".join(parts), agent.context)
        except ToolError:
            return
        assert os.path.realpath(place.real) == os.path.normpath(place.real)
        assert f"{os.path.normpath(place.real)}/".startswith(f"{agent.folder}/")

    check()


@pytest.mark.parametrize("target", ["../ws2", "other"])
def test_a_link_that_moves_after_the_permission_is_not_followed(agent, target):
    plan = agent.plan("escribir", ruta="in/new", contenido="x")
    (agent.folder / "in").unlink()
    (agent.folder / "in").symlink_to(target)
    assert "Error (sandbox)" in agent.run("escribir", plan, ruta="in/new", contenido="x").text
    assert not (agent.folder / "in/new").exists()


def test_a_folder_swapped_for_a_link_after_resolving_is_not_entered(agent):
    with pytest.raises(NotADirectoryError):
        paths.open_for_reading(paths.Place(str(agent.folder), "out/a.py"))


@pytest.mark.parametrize(
    "path",
    [
        *(".git/config", ".git/hooks/pre-commit", ".GIT/config", "sub/.git", "sub/.git/hooks/x"),
        *("door/config", "scripts/pre-commit", "bare/hooks/update", "bare/config"),
    ],
)
def test_gits_own_files_cannot_be_written(agent, path):
    for name in (".git/HEAD", "scripts/x", "bare/HEAD", "bare/objects/x", "bare/refs/x"):
        agent.put(name, "")
    (agent.folder / ".git/hooks").symlink_to("../scripts")
    (agent.folder / "door").symlink_to(".git")
    assert "belongs to git" in agent.call("escribir", ruta=path, contenido="x").text
    assert not agent.call("escribir", ruta=".github/hooks/config", contenido="x").error


def test_state_inside_the_project_is_out_of_reach_and_a_worktree_inside_state_is_not(tmp_path):
    home = str(tmp_path.resolve() / "ws/state")
    agent = FileAgent(tmp_path / "ws", home=home)
    isolated = FileAgent(tmp_path / "ws/state/trees/ana", home=home)
    agent.put("state/env", "private")
    assert "Error (sandbox)" in agent.call("leer", ruta="state/env").text
    assert "Error (sandbox)" in agent.call("escribir", ruta="state/x", contenido="x").text
    assert agent.call("buscar", patron="private").text.startswith("No matches")
    assert not isolated.call("escribir", ruta="x", contenido="x").error


def test_a_secret_file_asks_under_any_of_its_names(agent):
    agent.put(".env", "A=1")
    (agent.folder / "notes").symlink_to(".env")
    (agent.folder / "prod.env").symlink_to("src/a.py")
    for path in (".env", "notes", "prod.env"):
        (need,) = agent.plan("leer", ruta=path).needs
        assert (need.free, need.guard) == (False, "secret")


@pytest.mark.parametrize(
    ("path", "covers", "leaves"),
    [
        ("src/b.py", "src/deep/c.py", "lib/src/b.py"),
        ("top.py", "top.py", "src/top.py"),
        ("app/[id]/p.ts", "app/[id]/q.ts", "app/i/p.ts"),
        ("*", "*", "other"),
        ("!a/b", "!a/c", "a/b"),
        ("a ", "a ", "a"),
        ("src/.env", "src/.env", "src/.env.local"),
    ],
)
def test_the_rule_offered_covers_the_files_folder_and_no_more(agent, path, covers, leaves):
    rule = agent.plan("escribir", ruta=path, contenido="").needs[0].rule
    spec = GitIgnoreSpec.from_lines([rule.removeprefix("escribir(").removesuffix(")").strip()])
    assert [spec.match_file(p) for p in (path, covers, leaves)] == [True, True, False]


def test_a_hook_kept_in_the_project_is_guarded_and_deny_rules_cannot_be_edited_away(agent):
    agent.put(".git/HEAD", "")
    agent.put(".git/objects/x", "")
    agent.put(".git/config", "[core]\n\thooksPath = .githooks\n")
    names = (".githooks/pre-commit", "orq.toml")
    guards = [agent.plan("escribir", ruta=name, contenido="x").needs[0].guard for name in names]
    assert guards == ["outside", ""]
    assert agent.plan("leer", ruta=".git/config").needs[0].guard == "secret"
    agent.context.deny = ("leer(SRC/**)",)
    assert "only the user changes" in agent.call("escribir", ruta="orq.toml", contenido="").text
    assert "No matches" in agent.call("buscar", patron="inside").text
