import pytest
from commands import terms

from events.rule import problem
from events.values import Need, Plan
from orchestrator.rules.permitting.permissions import judge
from tools import catalog

READ = Need("leer", "read", "src/a.py", free=True)
EDIT = Need("editar", "change", "src/a.py", rule="editar(src/**)")
WRITE = Need("escribir", "change", "src/a.py")
SECRET = Need("leer", "read", "app/.env", guard="secret")
NETWORK = Need("red", "run", "npm install", guard="network")
PROGRAM = Need("abrir", "team", "codex", guard="program")
MCP = Need("mcp__db__query", "run", guard="outside")
OUTSIDE = Need("ejecutar", "run", "npm test", guard="outside")
BARE = Need("ejecutar", "run", "ls", guard="unsandboxed", rule="ejecutar(ls *)")
BROAD = ("read", "change", "run", "team", "leer", "ejecutar", "abrir", "leer(**)", "leer(app)")


def check_rule(text):
    return problem(text, catalog.DECLARED, catalog.PATH_TOOLS)


def decision(*needs, **rules):
    return judge(Plan(needs), terms(**rules)).decision


def test_reads_are_allowed_and_changes_ask_with_the_rule_that_always_would_save():
    assert judge(Plan((READ,)), terms()).by == "read"
    assert decision() == "allow"
    verdict = judge(Plan((READ, EDIT, EDIT)), terms())
    assert (verdict.decision, verdict.rules) == ("ask", ("editar(src/**)",))
    assert judge(Plan((EDIT,), saved=verdict.rules), terms()).by == "rule editar(src/**)"
    assert judge(Plan((EDIT,)), terms(yes=True)).by == "--yes"


@pytest.mark.parametrize("rule", ["change", "editar", "editar(*.py)", " editar( ./src/** ) "])
def test_a_rule_is_a_class_a_tool_or_a_tool_with_a_pattern_and_deny_wins(rule):
    assert check_rule(rule) is None
    assert decision(EDIT, allow=(rule,)) == "allow"
    assert decision(EDIT, allow=(rule,), deny=(rule,), yes=True) == "deny"
    assert decision(READ, deny=(rule,)) == "allow"


def test_leer_and_editar_alone_deny_every_path_and_another_name_only_its_tool():
    search = Need("buscar", "read", ".", free=True)
    assert decision(search, deny=("leer",)) == "deny"
    assert decision(WRITE, yes=True, deny=("editar",)) == "deny"
    assert decision(READ, EDIT, yes=True, deny=("buscar", "escribir", "integrar")) == "allow"
    assert decision(WRITE, allow=("editar",)) == "ask"


def test_a_path_denied_to_one_tool_is_denied_to_its_sibling_and_under_any_alias():
    assert decision(WRITE, yes=True, deny=("editar(src/**)",)) == "deny"
    assert decision(EDIT, yes=True, deny=("escribir(SRC/**)",)) == "deny"
    assert decision(READ, deny=("buscar(src)",)) == "deny"
    linked = Need("editar", "change", "lib/a.py", aliases=("src/a.py",))
    assert decision(linked, yes=True, deny=("editar(src/**)",)) == "deny"
    assert decision(linked, allow=("editar(src/**)",)) == "ask"


@pytest.mark.parametrize(
    ("need", "rule"),
    [
        (SECRET, "leer(.env)"),
        (SECRET, "leer(app/.env*)"),
        (NETWORK, "red"),
        (NETWORK, "red(npm install *)"),
        (PROGRAM, "abrir(codex)"),
        (MCP, "mcp__db__query"),
        (MCP, "mcp__db__*"),
        (MCP, "mcp__db"),
        (OUTSIDE, "ejecutar(npm test)"),
    ],
)
def test_a_guard_yields_only_to_a_rule_that_names_it(need, rule):
    others = (*BROAD, "leer(app/*)", "leer(.*)", "abrir(*)", "ejecutar(*)", "mcp__d", "red(curl *)")
    verdict = judge(Plan((need,)), terms(yes=True, allow=others))
    assert verdict.decision == "ask"
    assert verdict.why
    assert decision(need, allow=(rule,)) == "allow"
    assert decision(need, allow=(rule,), deny=(rule,)) == "deny"
    assert decision(need, allow=(rule,), deny=(need.kind,)) == "deny"


def test_an_unsandboxed_command_always_asks_and_offers_no_rule():
    verdict = judge(Plan((BARE,)), terms(yes=True, allow=(*BROAD, "ejecutar(ls)")))
    assert (verdict.decision, verdict.rules) == ("ask", ())
    assert verdict.why == "there is no OS sandbox here"


@pytest.mark.parametrize(
    ("pattern", "command", "expected"),
    [
        ("ls *", "ls", "allow"),
        ("ls *", "lsof", "ask"),
        ("a*a", "a", "ask"),
        ("git * --dry-run", "git push x --dry-run", "allow"),
        ("rm \\*.pyc", "rm *.pyc", "allow"),
        ("rm \\*.pyc", "rm -r src a.pyc", "ask"),
        ("*a" * 30 + "b", "a" * 5000, "ask"),
    ],
    ids=range(7),
)
def test_a_star_in_a_command_pattern_is_any_text(pattern, command, expected):
    assert decision(Need("ejecutar", "run", command), allow=(f"ejecutar({pattern})",)) == expected


@pytest.mark.parametrize(
    "rule", ["", "Shell(ls)", "ejecutar(ls", "leer()", "change(src)", "leer(~/x)", "Read(//etc)"]
)
def test_a_rule_that_could_never_match_is_explained(rule):
    assert repr(rule) in check_rule(rule)


@pytest.mark.parametrize(
    ("command", "covered"),
    [("git status", True), ("git status -s", True), ("git statusx", False), ("git push", False)],
)
def test_a_rule_in_claude_codes_spelling_is_understood(command, covered):
    need, rules = Need("ejecutar", "run", command), ("Bash(git status:*)",)
    assert check_rule(rules[0]) is None
    assert decision(need, allow=rules) == ("allow" if covered else "ask")
    assert decision(need, deny=rules, yes=True) == ("deny" if covered else "allow")


@pytest.mark.parametrize(
    ("need", "planning", "editing"),
    [
        (Need("leer", "read", "a", free=True), "allow", "allow"),
        (Need("ejecutar", "run", "ls", free=True), "allow", "allow"),
        (Need("editar", "change", "a"), "deny", "allow"),
        (Need("editar", "change", "a", free=True), "deny", "allow"),
        (Need("editar", "change", ".env", guard="secret"), "deny", "ask"),
        (Need("ejecutar", "run", "make"), "deny", "ask"),
        (Need("abrir", "team", "codex", guard="program"), "deny", "ask"),
    ],
)
def test_plan_mode_only_reads_and_edits_mode_frees_only_edits(need, planning, editing):
    assert decision(need, plan=True, yes=True, allow=("change", "run")) == planning
    assert decision(need, edits=True) == editing
