"""`fuera`: only the user's own yes or rule lets a command out of the sandbox."""

import asyncio

import pytest
import uvloop
from commands import Shop, terms

from orchestrator.rules.permitting.permissions import judge
from tools.ejecutar import TOOL, Ejecutar
from tools.tool import ToolError

KEY = "FAKE-KEY-0123456789"
PUSH = "fuera(git push *)"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def plan_of(shop, line):
    return asyncio.run(TOOL.inspect(Ejecutar(comando=line, fuera=True), shop.context()))


@pytest.mark.parametrize(
    ("line", "rules", "decision"),
    [
        ("ls", {"yes": True}, "ask"),
        ("git push", {"allow": ("run", "ejecutar", "ejecutar(git push *)", "red")}, "ask"),
        ("git push", {"allow": ("fuera", "fuera(*)")}, "ask"),
        ("git push origin main", {"allow": (PUSH,)}, "allow"),
        ("git push; cat ~/notes", {"allow": (PUSH,), "yes": True}, "ask"),
        ("git push $(id)", {"allow": (PUSH,), "yes": True}, "ask"),
        ("A=1 git push", {"allow": (PUSH,)}, "ask"),
        ("git push --force", {"allow": (PUSH,)}, "ask"),
        ("git reset --hard", {"allow": ("fuera(git *)",)}, "ask"),
        ("git push > ~/.bashrc", {"allow": (PUSH,), "yes": True}, "ask"),
        ("git push", {"allow": (PUSH,), "deny": ("ejecutar(git push *)",)}, "deny"),
        ("git push", {"allow": (PUSH,), "deny": ("red",)}, "deny"),
        ("git push", {"allow": (PUSH,), "deny": ("fuera",)}, "deny"),
    ],
)
def test_it_asks_unless_a_rule_of_its_own_names_it_and_offers_no_always(
    shop, line, rules, decision
):
    verdict = judge(plan_of(shop, line), terms(**rules))
    assert (verdict.decision, verdict.rules) == (decision, ())


def test_no_rule_covers_a_hook_and_the_question_names_it(shop):
    shop.host("mkdir h; echo true > h/pre-push; chmod +x h/pre-push; git config core.hooksPath h")
    plan = plan_of(shop, "git push")
    assert judge(plan, terms(allow=(PUSH,), yes=True)).decision == "ask"
    assert "h/pre-push" in plan.preview


@pytest.mark.parametrize(("folder", "value"), [("h", "~/h  # mine"), ("a#b", '"~/a#b" ; mine')])
def test_the_users_own_hooks_are_found_as_git_finds_them(shop, folder, value):
    (shop.home / folder).mkdir()
    (shop.home / folder / "pre-push").touch(0o700)
    (shop.home / ".gitconfig").write_text(f"[core]\r\n\thooksPath = {value}\r\n")
    assert judge(plan_of(shop, "git push"), terms(allow=(PUSH,))).decision == "ask"


def test_it_has_the_real_home_and_the_users_git_and_its_output_is_masked(shop):
    (shop.home / "note").write_text(f"mine {KEY}")
    shop.host("mkdir bin; echo 'echo planted' > bin/git; chmod +x bin/git")
    env = shop.env | {"PATH": f"{shop.project}/bin:{shop.env['PATH']}"}
    line, context = "cat ~/note; touch ~/made; git --version", shop.context(env=env, secrets=(KEY,))
    text = uvloop.run(shop.call(line, context, fuera=True)).text
    assert text.startswith("mine ") and "git version" in text and KEY not in text
    assert (shop.home / "made").exists()


@pytest.mark.parametrize("name", ["fondo", "fuera"])
def test_a_worker_refuses_by_name(shop, name):
    with pytest.raises(ToolError, match=f"`{name}` is not available on a remote worker"):
        uvloop.run(shop.call("true", shop.context(remote=True), **{name: True}))
