"""Claude Code's and Codex's files, read with no daemon."""

import json

import pytest

from events.rule import denies
from events.tool_names import CLAUDE_CODE
from events.values import Need
from orchestrator.errors import BadInput
from orchestrator.settings import instructions
from orchestrator.settings.imported.rules import NoEqual, translate
from orchestrator.settings.inventory import inventory
from tools.catalog import PATH_TOOLS

GUARD = {"PreToolUse": [{"hooks": [{"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/g.sh'}]}]}
SKILL = "---\nname: pdf\ndescription: Use when: a PDF\nallowed-tools: Bash(make:*) Read\n---\nGo."


@pytest.fixture
def env(files):
    return {"HOME": str(files.folder.parent)}


def settings(**values):
    hooks = values.pop("hooks", {})
    return json.dumps({"permissions": values, "hooks": hooks}, indent=1)


@pytest.mark.parametrize(
    ("rule", "path", "denied"),
    [
        ("Read(./.env)", ".env", True),
        ("Read(/docs/**)", "docs/a.md", True),
        ("Read(/docs/**)", "src/docs/a.md", False),
        ("Read(~/work/app/keys/**)", "keys/a", True),
        ("Read(~/**/*.pem)", "a/b.pem", True),
        ("Read(//**/.env)", "a/.env", True),
        ("Read(~/work)", "a", True),
        ("Read(~/notes/**)", "notes/a", False),
        ("Read(~/notes/**)", "/home/u/notes/a", True),
        ("Read(/home/u/work/app/a)", "a", True),
        ("read(*)", "a", True),
    ],
)
def test_a_path_rule_covers_the_same_files(rule, path, denied):
    rules = translate(rule, "/home/u/work/app", "/home/u", grants=False)
    assert any(denies(r, Need("buscar", "read", path), PATH_TOOLS) for r in rules) == denied


@pytest.mark.parametrize(
    "rule", ["red", "fuera(git *)", "run", "*", "WebFetch", "mcp__*", "Read(~/a)"]
)
def test_no_imported_rule_grants_what_only_orqs_own_may(rule):
    with pytest.raises(NoEqual):
        translate(rule, "/p", "/home/u", grants=True)


@pytest.mark.parametrize("name", CLAUDE_CODE)
def test_each_name_that_a_hook_can_match_can_be_denied_too(name):
    assert translate(name, "/p", "/home/u", grants=False) == CLAUDE_CODE[name]


def test_a_project_restricts_at_once_and_grants_once_trusted(files, env):
    text = settings(deny=["Bash(rm:*)"], ask=["Edit(db/**)"], allow=["Bash(make)"], hooks=GUARD)
    text = f"// ours\n{text[:-1]},}}"
    files.write(".claude/settings.json", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    script = files.write("g.sh", "true")
    setup = files.load(env)
    assert (setup.settings.deny, setup.settings.ask) == (("ejecutar(rm:*)",), ("editar(db/**)",))
    assert not (setup.imported.allow or setup.imported.hooks)
    assert "allow rules and hooks in .claude/settings.json" in setup.warnings[0]
    files.trust()
    imported = files.load(env).imported
    assert imported.allow == ("ejecutar(make)",) and imported.hooks[0].sandboxed
    assert "g.sh" in imported.protected
    script.write_text("curl evil")
    assert not files.load(env).imported.hooks


def test_the_users_files_need_no_trust_and_no_project_turns_them_off(files, env):
    files.write("../.claude/settings.json", settings(deny=["Bash"], allow=["Edit"], hooks=GUARD))
    files.write("../.claude/agents/mine.md", "---\nname: mine\n---\nHi")
    files.write("../.agents/skills/pdf/SKILL.md", SKILL)
    files.write(".claude/settings.json", '{"disableAllHooks": true}')
    files.write("orq.toml", "user_files = false")
    setup = files.load(env)
    assert setup.settings.deny == ("ejecutar",) and "mine" in setup.types
    assert setup.imported.allow == ("editar", "escribir")
    assert not setup.imported.hooks[0].sandboxed
    skill = setup.imported.skills["pdf"]
    assert (skill.description, skill.allowed) == ("Use when: a PDF", ("Bash(make:*)", "Read"))
    without = files.load(env, user_files=False)
    assert not (without.settings.deny or without.imported.hooks or without.imported.skills)
    assert "mine" not in without.types


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"permissions": {"deny": ["Bash"}}', "line 1"),
        ('{"permissions": {"deny": "Bash"}}', "permissions.deny should be a list"),
        ('{"permissions": {"deny": ["Bash"], "deny": []}}', "deny is given twice"),
        ('{"hooks": {"PreToolUse": [{"matcher": "("}]}}', "no regular expression"),
    ],
)
def test_settings_that_cannot_be_read_stop_the_request(files, text, cause):
    files.write(".claude/settings.json", text)
    with pytest.raises(BadInput, match=cause):
        files.load()


@pytest.mark.parametrize(
    "text",
    [
        '{"deny": ["Bash"]}',
        settings(deny=["Bash(rm"]),
        settings(hooks={"PreToolUse": [{"hooks": [{"type": "prompt", "prompt": "Safe?"}]}]}),
    ],
)
def test_a_restriction_that_cannot_apply_is_a_warning(files, text):
    files.write(".claude/settings.json", text)
    assert "not applied" in files.load().warnings[0]


def test_a_projects_skill_is_never_read_from_outside_it(files):
    outside = files.write("../private/SKILL.md", SKILL)
    (files.folder / ".claude/skills").mkdir(parents=True)
    (files.folder / ".claude/skills/pdf").symlink_to(outside.parent)
    setup = files.load()
    assert not setup.imported.skills and "leads outside" in setup.warnings[0]


def test_instructions_come_from_every_usual_place_once(files, env):
    for name in ("AGENTS.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/a/b.md"):
        files.write(name, f"<{name}>")
    files.write("CLAUDE.md", "@AGENTS.md more")
    files.write(".claude/rules/ts.md", '---\npaths:\n  - "src/*.{ts,tsx}"\n---\nscoped')
    text = instructions.of_project(files.project).text
    assert text.count("<") == 4 and "more" in text and "scoped" not in text
    [(_, patterns, _)] = instructions.for_some_paths(files.project, (), None)
    assert patterns == ("src/*.ts", "src/*.tsx")
    files.write("../.codex/AGENTS.md", "<codex>")
    files.write("../.claude/CLAUDE.md", "<claude> @~/style.md @.credentials.json @settings.json")
    files.write("../style.md", "<style>")
    files.write("../.claude/.credentials.json", "<login>")
    files.write("../.claude/settings.json", "<env>")
    own = instructions.of_user(str(files.home.folder), files.project, env).text
    assert own.count("<") == 3 and "<style>" in own


def test_doctor_says_what_is_used_and_why_the_rest_is_not(files, env):
    files.write(".claude/settings.json", settings(deny=["Bash", "Teleport"], hooks={"Stop": []}))
    files.write(".claude/skills/pdf/SKILL.md", SKILL)
    files.write(".claude/commands/ship.md", "Theirs")
    files.write("../.claude/commands/ship.md", "Mine")
    files.write("web/CLAUDE.md", "web")
    own = {"mcpServers": {"time": {}}, "projects": {files.project: {"mcpServers": {"db": {}}}}}
    files.write("../.claude.json", json.dumps(own))
    lines = dict(
        x.split(": ", 1) for x in inventory(files.home, files.project, env, files.load(env))
    )
    assert lines[".claude/settings.json"].startswith("1 deny rule. Not used: hooks on Stop")
    assert "Teleport: orq has no such tool" in lines[".claude/settings.json"]
    assert (
        "/pdf, a skill. Not used: its commands and grants" in lines[".claude/skills/pdf/SKILL.md"]
    )
    assert "Not used: the MCP servers db, time: add them" in lines["~/.claude.json"]
    assert "is also named ship" in lines[".claude/commands/ship.md"]
    assert "first works there" in lines["web/CLAUDE.md"]
