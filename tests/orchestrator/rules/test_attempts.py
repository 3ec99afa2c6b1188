"""Which attempt the rules take: one at most, and none that changed the tests or the check."""

import random

import pytest
from naive import Naive
from world import World, text, use

from events.kinds import AttemptChecked
from events.values import Change
from orchestrator.rules.due import Ask
from orchestrator.rules.tries import verdict
from projections.state.session import Attempt


@pytest.mark.parametrize(
    ("check", "path", "existed", "expected"),
    [
        ("pytest -q", "src/cart.py", True, "chosen"),
        ("pytest -q", "src/latest.py", True, "chosen"),
        ("pytest -q", "tests/test_new.py", False, "chosen"),
        ("grep -q 2 rate.txt", "rate.txt", True, "chosen"),
        ("pytest -q", "tests/data/a.json", True, "held"),
        ("pytest -q", "src/conftest.py", False, "held"),
        ("python -m pytest", "pytest.py", False, "held"),
        ("go test ./...", "cart/cart_test.go", True, "held"),
        ("npm test", "package.json", True, "held"),
        ("npm test", "src/cart.spec.ts", True, "held"),
        ("make check", "Makefile", True, "held"),
        ("cd api && A=1 python -u verify.py", "api/verify.py", True, "held"),
        ("./bin/ci --fast", "bin/ci", True, "held"),
    ],
)
def test_a_change_to_existing_tests_or_the_check_is_held(check, path, existed, expected):
    change = Change(path, "old" if existed else "", "new")
    checked = AttemptChecked(1, 2, exit=0, changes=(change,), agent="Ana")
    assert verdict(check, Attempt(None), checked)[0] == expected


@pytest.mark.parametrize("seed", range(60))
def test_attempts_that_pass_together_have_one_winner_in_any_order(seed):
    dice, naive = random.Random(seed), Naive()
    world = World(naive.watch)
    world.send("a", "Ana", "go", tries=4, yes=True, check="make")
    while ready := world.due():
        id, agent, effect = dice.choice(ready)
        if isinstance(effect, Ask):
            world.reply(id, agent, [dice.choice([text("done"), use("ejecutar")])])
        else:
            world.perform(id, agent, effect, luck=dice.uniform(0.11, 1))
        if dice.random() < 0.1:
            world.restart()
    request = world.sessions["a"].requests[1]
    verdicts = [attempt.verdict for attempt in request.tries.attempts.values()]
    assert verdicts.count("integrated") == (request.result.status == "done")
