"""Files that came with a repository grant nothing until the user trusts them."""

import json

import pytest

from orchestrator.errors import BadInput
from orchestrator.settings.schema import Settings
from orchestrator.settings.trust import Repository, revoke, trust

SERVER = {"mcpServers": {"db": {"command": "python", "args": ["server.py"]}}}


@pytest.mark.parametrize(
    "line",
    [
        *("yes = true", 'allow = ["run"]', 'sandbox = "off"', 'writable = ["/"]'),
        *('pass_env = ["KEY"]', 'check = "x"', 'notify = "x"', 'team.setup = "x"'),
        *('model.url = "http://127.0.0.1:1"', 'workers.address = "x"', 'voice.model = "x"'),
        *("budget = 21", "max_turns = 201", "max_tokens = 1000000000", "team.colleagues = 51"),
        *('mcp.servers.a.command = "x"', 'pass_files = [".env"]'),
    ],
)
def test_a_grant_counts_only_once_it_is_shown_and_trusted(files, line):
    files.write("orq.toml", line)
    assert files.load().settings == Settings()
    assert "orq trust" in files.load().warnings[0]
    assert len(Repository.read(files.project).grants()) == 1
    files.trust()
    assert files.load().settings != Settings()
    assert files.load().warnings == []


def test_an_untrusted_project_may_restrict_but_not_lift_the_users_limits(files):
    files.user('yes = true\nsandbox = "off"\ntimeout = 60\nbudget = 5\ncheck = "make"')
    files.write(
        "orq.toml",
        'yes = false\nsandbox = "on"\ndeny = ["red"]\nmax_turns = 9\n'
        'timeout = 0\nbudget = 10\ncheck = ""',
    )
    got = files.load().settings
    assert (got.yes, got.sandbox, got.deny, got.max_turns) == (False, "on", ("red",), 9)
    assert (got.timeout, got.budget, got.check) == (60, 5, "make")


def test_a_repositorys_servers_programs_and_addresses_wait_for_trust(files):
    files.write(".mcp.json", json.dumps(SERVER))
    files.write(".claude/agents/claude.md", "---\nprogram: [./x]\n---")
    files.write(".orq/agents/local.md", "---\nurl: http://127.0.0.1:1\n---")
    files.write(files.home.folder / "agents/mine.md", "---\nprogram: mine --acp\n---")
    before = files.load()
    assert not before.servers and "local" not in before.types
    assert before.types["claude"].program == ("claude-agent-acp",)
    assert before.types["mine"].program == ("mine", "--acp")
    files.trust()
    after = files.load()
    assert list(after.servers) == ["db"] and after.types["local"].url
    assert after.types["claude"].program == ("./x",)
    revoke(files.home, files.project)
    assert files.load() == before


@pytest.mark.parametrize(
    ("path", "text", "still"),
    [
        ("orq.toml", '# a comment\nallow = ["run"]\ndeny = ["red"]\nmodel = "m"', True),
        ("orq.toml", 'allow = ["run", "change"]\ndeny = ["red"]', False),
        ("orq.toml", 'allow = ["run"]', False),
        (".mcp.json", json.dumps(SERVER).replace("python", "other"), False),
        ("server.py", "print(2)", False),
        (".orq/agents/new.md", "---\nprogram: [x]\n---", False),
        (".orq/agents/new.md", "---\ntools: Read\n---", True),
    ],
)
def test_trust_ends_when_what_was_granted_changes(files, path, text, still):
    files.write("orq.toml", 'allow = ["run"]\ndeny = ["red"]')
    files.write(".mcp.json", json.dumps(SERVER))
    files.write("server.py", "print(1)")
    files.trust()
    files.write(path, text)
    setup = files.load()
    assert bool(setup.servers) == bool(setup.settings.allow) == still


@pytest.mark.parametrize("path", ["db.py", "db/__main__.py", "src/db/tools.py"])
def test_trust_ends_when_a_module_that_a_server_starts_changes(files, path):
    files.write("orq.toml", '[mcp.servers.db]\ncommand = "python"\nargs = ["-m", "db"]')
    files.write(path, "print(1)")
    files.trust()
    assert files.load().servers
    files.write(path, "print(2)")
    assert not files.load().servers


def test_only_what_was_shown_is_trusted(files):
    files.write("orq.toml", 'allow = ["change"]')
    shown = Repository.read(files.project).digest()
    files.write("orq.toml", 'allow = ["run"]')
    with pytest.raises(BadInput, match="changed since"):
        trust(files.home, files.project, shown)
    assert files.load().settings.allow == ()


def test_a_wrong_server_is_a_warning_that_blocks_no_other(files):
    servers = {
        "good": {"type": "http", "url": "${URL:-http://127.0.0.1:1}", "headers": {"A": "${A}"}},
        "empty": {},
        "unset": {"command": "${MISSING}"},
        "off": {"command": "x", "disabled": True},
    }
    files.write(".mcp.json", b"\xef\xbb\xbf" + json.dumps({"mcpServers": servers}).encode())
    files.trust()
    setup = files.load({"A": "a"})
    assert [(s.url, s.headers) for s in setup.servers.values()] == [
        ("http://127.0.0.1:1", {"A": "a"})
    ]
    assert "either a command or a url" in setup.warnings[0]
    assert "MISSING is not set" in setup.warnings[1]
    files.write(".mcp.json", "{,}")
    assert ".mcp.json is not valid JSON" in files.load().warnings[0]
