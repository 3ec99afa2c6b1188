"""`orq why` and `orq bisect`."""

import json
import random
import re
import signal
from pathlib import Path

import pytest
from folders import files
from harness import call, until

from orchestrator.evidence.lines import lines_of, place_in

CODE = "def total(items):\n    amount = sum(items)\n    return amount\n"
ROUNDED = "    amount = round(amount, 2)\n"


def run(line):
    return call("ejecutar", comando=line)


def works(orq, task, *steps, agent="Ana", **settings):
    orq.model.on(task, *steps, f"Finished: {task}")
    done = orq.send(task, agent, yes=True, **settings)
    assert done["status"] == "done", done
    return done


def rounding():
    change = call("editar", ruta="cart.py", viejo="    return", nuevo=f"{ROUNDED}    return")
    return call("leer", ruta="cart.py"), ["Floats drift, so I round once.", change]


def why(orq, path, line):
    return orq.api("POST", "/why", {"folder": str(orq.project), "path": path, "line": line})


def author(orq, line, path="cart.py"):
    found = why(orq, path, line)["author"]
    return found and (found["agent"], found["asked"][0])


@pytest.fixture
def cart(orq):
    orq.write("cart.py", CODE)
    orq.commit()
    return orq


def test_why_gives_the_request_the_reason_and_the_checks(cart):
    works(cart, "Totals are a cent off", *rounding(), run("echo 3 passed"), check="true")
    shown = cart.run("why", "cart.py:3").stdout
    for part in ("Ana wrote it", "a cent off", "Floats drift", "edit cart.py", "exit 0: 3 passed"):
        assert part in shown
    assert "check: true (exit 0)" in shown
    assert "No agent wrote it" in cart.run("why", "cart.py:2").stdout


def test_a_line_that_a_hook_reformatted_is_its_edits(cart):
    formatter = {"type": "command", "command": "sed -i 's/, 2)/, 2,)/; 1s/s)/s,)/' c*"}
    hooks = {"PostToolUse": [{"matcher": "Edit", "hooks": [formatter]}]}
    cart.write(Path(cart.env["HOME"], ".claude/settings.json"), json.dumps({"hooks": hooks}))
    works(cart, "Round", *rounding())
    assert cart.read("cart.py").count(",)") == 2
    edited, users = (why(cart, "cart.py", line)["author"] for line in (3, 1))
    assert (edited["tool"], edited["subject"]) == ("editar", "cart.py")
    assert "Floats drift" in edited["reason"]
    assert users["subject"].startswith("sed")  # the edit never touched that line


def test_a_line_is_followed_through_edits_formatting_and_renames(cart):
    works(cart, "Round", *rounding())
    cart.write("cart.py", f"# mine\n\n{cart.read('cart.py')}".replace("    ", "\t"))
    works(cart, "Head", run("sed -i '1i import math' cart.py"), agent="Bea")
    works(cart, "Move", run("mv cart.py shop.py; echo 'print(total)' >> shop.py"), agent="Eva")
    cart.git("add", "-A")
    stash = run("git stash -q"), run("git stash pop -q")
    works(cart, "Aside", *stash, agent="Eva", allow=["ejecutar(git stash*)"])
    cart.commit()
    cart.git("mv", "shop.py", "till.py")
    cart.commit()
    cart.write("till.py", cart.read("till.py").replace("\n", "\r\n") + "mine = 1\r\n")
    authors = [author(cart, line, "till.py") for line in range(1, 10)]
    assert authors == [("Bea", "Head"), *[None] * 4, ("Ana", "Round"), None, ("Eva", "Move"), None]
    cart.write("till.py", cart.read("till.py").replace(", 2)", ", 3)"))
    assert author(cart, 6, "till.py") is None


def test_an_undo_a_fork_and_another_project_write_no_line(cart):
    done = works(cart, "Round", *rounding())
    works(cart, "Drop", run("sed -i /amount/d cart.py"), agent="Bea")
    cart.post("/agents/undo", agent="Bea", yes=True)
    cart.post("/forks", session="Ana", at=cart.events(done)[-1]["seq"])
    cart.act("dismiss", "Ana")
    other = cart.other()
    other.write("cart.py", CODE)
    works(other, "Elsewhere", *rounding(), agent="Zoe")
    assert [author(cart, line) for line in (2, 3)] == [None, ("Ana", "Round")]


def test_a_colleagues_line_has_its_task_and_the_users_words(cart):
    cart.model.on("Round it", *rounding(), "rounded")
    opens = call("abrir", colegas=[{"nombre": "Bea", "tarea": "Round it", "aislado": True}])
    works(cart, "Fix totals", opens, "waiting", call("integrar", agente="Bea"))
    for path in ("cart.py", f"{cart.agents()['Bea']['folder']}/cart.py"):
        found = why(cart, path, 3)["author"]
        assert (found["agent"], found["asked"]) == ("Bea", ["Fix totals"])
        assert found["task"] == "Round it"


def test_of_two_equal_attempts_the_integrated_one_wrote_it_and_only_its_checks_count(cart):
    write = run("echo 'print(total([]))' >> cart.py")
    cart.model.on("First", write, run("echo first"), "ok")
    cart.model.on("Second", write, run("echo second"), "ok")
    tasks = {"Bea": "First", "Eva": "Second"}
    team = [{"nombre": name, "tarea": task, "aislado": True} for name, task in tasks.items()]
    works(cart, "Try", call("abrir", colegas=team), "waiting", "both are done")
    for name, task in tasks.items():
        works(cart, f"Take {name}", call("integrar", agente=name))
        found = why(cart, "cart.py", 4)["author"]
        assert found["agent"] == name
        assert [check["output"] for check in found["checks"]] == [task.lower()]
        cart.post("/agents/undo", agent="Ana", yes=True)


def test_why_names_what_is_wrong_with_a_place(cart):
    cart.write(".env", "KEY=hunter2hunter2\n")
    cart.write("a.bin", b"\0")
    causes = {"cart.py": "FILE:LINE", "cart.py:0": "FILE:LINE", "cart.py:4": "has 3 lines"}
    causes |= {"no.py:1": "no file", ".env:1": "secret", "a.bin:1": "binary", "../x:1": "outside"}
    for place, cause in causes.items():
        assert cause in cart.run("why", place, status=2).stderr


def test_a_common_line_keeps_its_identity_among_its_likes():
    chance = random.Random(1)
    for _ in range(200):
        old = [row for n in range(20) for row in (b"function_%d()" % n, b"}")]
        place = 2 * chance.randrange(20)
        new = [*old[:place], b"function_new()", b"}", *old[place:]]
        found = [place_in(old, new, n) for n in range(len(new))]
        assert found == [*range(place), None, None, *range(place, 40)]
    assert lines_of(b"\xef\xbb\xbfa b\r\n\tc") == lines_of(b"ab\nc\n")


def test_bisect_finds_the_step_and_its_fork_retries_from_just_before(cart):
    steps = [run(f"echo {number} > f{number}") for number in range(9)]
    steps[5] = ["This is dead code.", run("sed -i /sum/d cart.py")]
    works(cart, "Tidy", *steps)
    before, asked = files(cart.project), len(cart.model.requests)

    shown = cart.run("bisect", "Ana", "--check", "touch litter; grep sum cart.py").stdout

    assert "run sed -i /sum/d cart.py" in shown
    assert "This is dead code." in shown
    assert (files(cart.project), len(cart.model.requests)) == (before, asked)
    assert not cart.git("branch", "--list", "orq/*")
    fork = cart.json(*re.search(r"orq (fork .*)", shown)[1].split())
    assert sorted(files(fork["folder"])) == ["cart.py", *(f"f{number}" for number in range(5))]
    assert "dead code" not in str(cart.events(fork))


@pytest.mark.parametrize(("leaves", "checkouts"), [("mkdir junk", 1), ("echo x >> cart.py", 3)])
def test_bisect_checks_out_again_only_after_a_check_that_changes_files(
    cart, tmp_path, leaves, checkouts
):
    works(cart, "Write", *(call("escribir", ruta=name, contenido=name) for name in "ab"))
    seen = tmp_path / "seen"
    seen.mkdir()
    look = "echo $(stat -c %z cart.py) / $(ls) / $(git ls-files) / $(grep -cx x cart.py)"
    check = f"{look} >> {seen}/runs; {leaves}; false"
    cart.post("/agents/bisect", {"writable": [str(seen)]}, agent="Ana", check=check)
    made, states = zip(
        *(row.split(" / ", 1) for row in (seen / "runs").read_text().splitlines()), strict=True
    )
    assert states == tuple(f"{had}cart.py / {had}cart.py / 0" for had in ("a b ", "a ", ""))
    assert len(set(made)) == checkouts


def test_bisect_says_how_far_it_is_and_ctrl_c_ends_its_check(cart):
    sent = works(cart, "Tidy", run("echo 1 > f1"), run("echo 2 > f2"))

    def checkouts():
        return list((cart.home.folder / "worktrees").glob(f"{sent['session']}-*"))

    client = cart.spawn("bisect", "Ana", "--check", "test ! -e f2 && sleep 600")
    assert client.stderr.readline() == "Checking after step 2 of 2.\n"
    assert client.stderr.readline() == "It failed. Checking after step 1 of 2.\n"
    until(checkouts)
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    until(lambda: not checkouts())


def test_bisect_does_not_blame_the_agent_for_the_users_edit(cart):
    works(cart, "One", run("echo 1 > f1"))
    cart.write("cart.py", "broken\n")
    works(cart, "Two", run("echo 2 > f2"))
    found = cart.post("/agents/bisect", agent="Ana", check="grep sum cart.py")
    assert found["verdict"] == "between"
    assert [file["path"] for file in found["step"]["files"]] == ["cart.py"]
    assert cart.post("/agents/bisect", agent="Ana", check="true")["verdict"] == "passing"
    assert cart.post("/agents/bisect", agent="Ana", check="false")["verdict"] == "failing"


def test_bisect_follows_edits_when_the_agent_itself_made_the_check_pass(cart):
    names = ("a", "b", "c", "d", "bad", "e")
    works(cart, "Write", *(call("escribir", ruta=name, contenido=name) for name in names))
    for check in ("test -e a && ! test -e bad", "test -e d && ! test -e bad"):
        assert cart.post("/agents/bisect", agent="Ana", check=check)["step"]["subject"] == "bad"


@pytest.mark.parametrize("line", ["git switch -q other", "git merge -q other"])
def test_no_agent_wrote_the_lines_that_git_brought(orq, model, line):
    orq.commit()
    orq.git("switch", "-qc", "other")
    orq.write("theirs.txt", "by a person\n")
    orq.commit()
    orq.git("switch", "-q", "main")
    line += " && echo mine > own.txt && git add own.txt && git commit -qm Own"
    model.on("Take it", call("ejecutar", comando=line), "ok")
    orq.send("Take it", "Ana", yes=True, allow=["ejecutar(git *)"])
    assert orq.json("why", "theirs.txt:1")["author"] is None
    assert orq.json("why", "own.txt:1")["author"]["agent"] == "Ana"


@pytest.mark.parametrize(
    ("merge", "differs", "named"),
    [("--no-ff", False, ["Ana"]), ("--squash", True, ["Ana"]), ("--squash", False, ["Bea", "Ana"])],
)
def test_of_two_worktrees_with_the_line_why_names_the_one_merged_by_hand(
    cart, merge, differs, named
):
    for agent in ("Ana", "Bea"):
        more = [run("echo 'tax = 0.2' >> cart.py")] if differs and agent == "Bea" else []
        cart.model.on(f"Round, {agent}", *rounding(), *more, "Rounded")
        cart.run("send", agent, f"Round, {agent}", "--worktree", "--yes", "--new", "--no-stdin")
    cart.git("merge", "-q", "--no-edit", merge, cart.agents()["Ana"]["branch"])
    found = why(cart, "cart.py", 3)
    assert [one["agent"] for one in (found["author"], *found["rivals"])] == named
