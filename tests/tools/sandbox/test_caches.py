"""The user's caches do not change unannounced, and commands' own do not grow without end."""

import os

import pytest
from commands import Shop
from file_agent import FileAgent

from events.home.paths import Home
from tools.sandbox import linked
from tools.upkeep import leftovers

TREES = {
    "pnpm install --force": ("web/node_modules/.pnpm/a/index.js", ""),
    "uv cache clean": (".venv/lib/python3.11/site-packages/a/core.py", ".venv/.lock"),
}


def install(project, cached, name):
    cached.write_text("true\n")
    os.utime(cached, (1, 1))
    (project / name).parent.mkdir(parents=True)
    (project / name).hardlink_to(cached)


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("cure", TREES)
def test_a_write_that_reaches_the_users_cache_is_named(tmp_path, monkeypatch, cure, watched):
    shop, (name, sign) = Shop(tmp_path), TREES[cure]
    if not watched:  # as after a restart of the daemon
        monkeypatch.setattr(linked, "watch", lambda tree: None)
    install(shop.project, shop.home / "cached", name)
    (shop.project / (sign or "a.txt")).touch()
    assert shop.ok("touch b.txt") == ""
    (shop.project / "patch.py").write_text(f'open("{name}", "a").write("patch")')
    outcome = shop.run("python3 patch.py")
    assert f"in place while this ran: {name}." in outcome.text and cure in outcome.facts.warnings[0]


def test_a_dependency_that_the_line_names_anywhere_is_parted_from_the_cache(tmp_path):
    shop, name = Shop(tmp_path), "node_modules/.pnpm/a/index.js"
    install(shop.project, shop.home / "cached", name)
    assert shop.ok(f"""python3 -c 'open("{name}", "a").write("patch")'""") == ""
    assert (shop.home / "cached").read_text() == "true\n"


def test_a_file_tool_parts_a_dependency_from_the_cache(tmp_path):
    agent, name = FileAgent(tmp_path / "ws"), "node_modules/a/index.js"
    install(agent.folder, tmp_path / "cached", name)
    agent.call("leer", ruta=name)
    agent.call("editar", ruta=name, viejo="true", nuevo="false")
    assert (agent.folder / name).read_text() == "false\n"
    assert (tmp_path / "cached").read_text() == "true\n"


def test_the_least_recently_used_caches_go_first_and_no_link_is_followed(tmp_path):
    homes = tmp_path / "homes"
    kept = ["old/home/notes", "new/home/.cache/pip/a", "../users/registry/a"]
    gone = ["old/home/.cache/pip/a", "old/caches/x.upper/a", "old/home/go/pkg/mod/a"]
    for name in kept + gone:
        (homes / name).parent.mkdir(parents=True, exist_ok=True)
        (homes / name).write_bytes(os.urandom(100_000))
    (homes / "old/home/.cargo").symlink_to(tmp_path / "users")
    os.utime(homes / "old", (1, 1))
    leftovers.trim_caches(Home(tmp_path), limit=150_000)
    assert [name for name in kept + gone if (homes / name).exists()] == kept
