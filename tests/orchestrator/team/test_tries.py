"""`orq send --tries`, with real worktrees and checks."""

import pytest
from harness import call, held, until

from tools.history import worktree
from tools.history.store import Store

CHECK = "sh check.sh"


def runs(command):
    return call("ejecutar", comando=command)


@pytest.fixture
def shop(orq):
    orq.write("rate", "1\n")
    orq.write("check.sh", "grep -qx 2 rate && sh tests/more.sh\n")
    orq.write("tests/more.sh", "true\n")
    orq.commit()
    return orq


def tries(orq, number, *more, status=0):
    words = ("--tries", number, "--check", CHECK, "--yes", *more)
    return orq.json("send", "Ana", "fix it", *words, status=status)


def states(view):
    return [attempt["state"] for attempt in view["attempts"]]


def made(orq, sent, pattern):
    found = orq.home.folder.glob(f"worktrees/{pattern}")
    return [path for path in found if sent["session"] in str(path)]


def test_the_first_to_pass_is_integrated_once_and_the_rest_are_cancelled(shop, model):
    model.on("fix it", runs("echo lost"), held("never"), agent="Ana-try1")
    model.on("fix it", runs("echo 2 > rate; echo two >> log"), "Fixed.", agent="Ana-try2")
    model.on("fix it", held("never"), agent="Ana-try3")
    view = tries(shop, 3, "-m", "claude-sonnet-4-5", "-m", "claude-haiku-4-5")
    assert states(view) == ["cancelled", "integrated", "cancelled"]
    assert [a["model"].split("-")[1] for a in view["attempts"]] == ["sonnet", "haiku", "sonnet"]
    assert view["text"].startswith("Fixed.") and view["files"] == ["log", "rate"]
    assert (shop.read("rate"), shop.read("log")) == ("2\n", "two\n")
    assert view["usage"]["dollars"] == pytest.approx(
        sum(a["usage"]["dollars"] for a in view["attempts"])
    )
    assert view["attempts"][1]["usage"]["dollars"] > 0
    assert "+two" in shop.run("diff", "Ana").stdout
    assert not list(shop.home.folder.glob(f"worktrees/{view['session']}-*"))
    landed = shop.json("land", "Ana", "--branch", "fix")["description"]
    assert "> Fixed.\n\n" in landed and "echo lost" not in landed
    model.on("what happened?", "That.")
    assert shop.send("what happened?", "Ana")["status"] == "done"
    shop.post("/agents/undo", agent="Ana", request=1)
    assert shop.git("status", "-s") == ""
    shop.run("integrate", "Ana-try2")  # all of it again, though it was integrated before
    assert (shop.read("rate"), shop.read("log")) == ("2\n", "two\n")


def test_nothing_is_taken_that_fails_or_changed_the_tests_or_the_check(shop, model):
    model.on("fix it", runs("echo true > check.sh"), "Done.", agent="Ana-try1")
    model.on("fix it", runs("echo 2 > rate; echo : > tests/more.sh"), "Done.", agent="Ana-try2")
    model.on("fix it", "Done.", "Really.", agent="Ana-try3")
    view = tries(shop, 3, status=1)
    assert states(view) == ["held", "held", "failed"]
    assert "`orq integrate Ana-try2`" in view["text"] and shop.git("status", "-s") == ""


def test_an_attempt_must_pass_with_the_project_as_it_then_is(shop, model):
    model.on("fix it", runs("echo 2 > rate"), answer := held("Done."))
    sent = shop.post("/requests", {"yes": True, "check": CHECK}, text="fix it", tries=1)
    answer.reached()
    shop.write("tests/more.sh", "echo newer; false\n")
    answer.release()
    view = shop.wait(sent)
    assert (view["status"], states(view), shop.read("rate")) == ("failed", ["failed"], "1\n")
    assert "newer" in view["attempts"][0]["why"]


def test_a_check_is_run_again_if_the_project_changed_under_it(shop, model):
    waits = "touch began; until test -e go -o -e veto; do sleep 0.02; done"
    check = f"grep -qx 2 rate && case $PWD in *-trial) {waits};; esac && ! test -e veto"
    model.on("fix it", runs("echo 2 > rate"), "Done.")
    sent = shop.post("/requests", {"yes": True, "check": check}, text="fix it", tries=1)
    [began] = until(lambda: made(shop, sent, "*-trial/began"))
    shop.write("veto", "")
    began.with_name("go").touch()
    assert (shop.wait(sent)["status"], shop.read("rate")) == ("failed", "1\n")
    assert [event["stale"] for event in shop.events(sent, "attempt_integrated")] == [True]


def test_a_check_that_already_passes_or_is_missing_is_refused(shop, model):
    said = shop.run("send", "fix it", "--tries", 2, "--check", "true", status=2).stderr
    assert "passes before any work" in said and not model.requests
    assert "needs --check" in shop.run("send", "fix it", "--tries", 2, status=2).stderr


def test_a_changed_doctest_or_a_script_that_the_check_reaches_is_held(shop, model):
    shop.write("check.sh", "sh ci/rate.sh\n")
    shop.write("ci/rate.sh", "grep -qx 2 rate\n")
    shop.write("rates.py", '"""\n>>> rate()\n2\n"""\n')
    model.on("fix it", runs("echo true > ci/rate.sh"), "Done.", agent="Ana-try1")
    model.on("fix it", runs("echo 2 > rate; sed -i s/2/1/ rates.py"), "Done.", agent="Ana-try2")
    assert states(tries(shop, 2, status=1)) == ["held", "held"]


def test_a_cancel_while_the_first_check_is_prepared_leaves_no_worktree(shop):
    for number in range(1500):
        shop.write(f"many/{number}", str(number))
    sent = shop.post("/requests", {"check": "sleep 600"}, text="fix it", agent="Ana", tries=3)
    until(lambda: made(shop, sent, "*-trial"))
    shop.act("cancel", "Ana")
    assert shop.wait(sent)["status"] == "cancelled"
    until(lambda: not made(shop, sent, "*") and shop.git("for-each-ref").count("\n") == 1)


def test_a_cancel_while_worktrees_are_made_leaves_none(shop):
    check = "touch began; until test -e go; do sleep 0.02; done; false"
    sent = shop.post("/requests", {"check": check}, text="fix it", agent="Ana", tries=3)
    [began] = until(lambda: made(shop, sent, "*-trial/began"))
    last = worktree.folder_named(shop.home.folder, f"Ana-try3-{sent['session']}-{sent['request']}")
    with Store(shop.home.folder).locked(last, "worktree"):  # so that it cannot be made yet
        began.with_name("go").touch()
        until(lambda: shop.git("branch", "--list", "orq/Ana-try1*"))
        shop.act("cancel", "Ana")
        assert shop.wait(sent)["status"] == "cancelled"
    until(lambda: not made(shop, sent, "*") and shop.git("for-each-ref").count("\n") == 1)
    assert list(shop.agents()) == ["Ana"]
