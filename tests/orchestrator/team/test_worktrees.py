"""Agents in worktrees: their own code runs, their git is their own, and conflicts have a way on."""

import subprocess
import sys
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

import pytest
from harness import call, needs, until

LINES = "News\n- old\n"


def runs(command):
    return call("ejecutar", comando=command)


def echo(request):
    return request.results[-1]


def install_editable(venv, source):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{source}\n")
    # Python 3.15 itself warns if that folder is missing.
    code = f"import os, shop; os.listdir({str(source)!r}); print(shop.RATE)"
    (venv / "bin/rate").write_text(f"#!{venv}/bin/python\n{code}\n")
    (venv / "bin/rate").chmod(0o755)


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.parametrize("place", ["inside", "elsewhere"])
def test_an_editable_install_runs_the_worktrees_code(orq, model, tmp_path, sandbox, place):
    needs("bwrap")
    orq.write("src/shop.py", "RATE = 1\n")
    orq.write(".gitignore", ".venv\n__pycache__\n")
    orq.commit()
    venv = orq.project / ".venv" if place == "inside" else tmp_path.resolve() / "envs/shop"
    install_editable(venv, orq.project / "src")
    orq.env |= {"PATH": f"{venv}/bin:{orq.env['PATH']}", "ORQ_SANDBOX": sandbox}
    model.on("raise it", runs("echo 'RATE = 2' > src/shop.py; rate"), echo)
    assert orq.run("send", "raise it", "--worktree", "--yes").stdout == "2\n[exit 0]\n"
    assert orq.read("src/shop.py") == "RATE = 1\n"


def test_a_workspace_links_to_the_worktrees_packages_and_its_git_moves_one_branch(orq, model):
    needs("bwrap")
    orq.write("packages/rate/index.js", "1\n")
    orq.write(".gitignore", "node_modules\nout\n")
    orq.commit()
    orq.write("node_modules/left/index.js", "left\n")
    (orq.project / "node_modules/rate").symlink_to("../packages/rate")
    (orq.project / "node_modules/linked").symlink_to(orq.project / "packages/rate")
    orq.write("notes.txt", "mine\n")
    main = orq.git("rev-parse", "main")
    line = (
        "echo 2 > packages/rate/index.js; cat node_modules/*/index.js; ls; touch out;"
        "echo x > node_modules/left/index.js; git commit -qam Raise;"
        "git switch -q main; git merge -q -; git switch -q -"
    )
    model.on("raise it", runs(line), echo)
    done = orq.run("send", "Ana", "raise it", "--worktree", "--yes")
    output, _, notice = done.stdout.partition("[exit 0]")
    assert output.split() == ["left", "2", "2", "node_modules", "packages"]
    assert "cannot bring back what was in node_modules/left/index.js:" in notice
    for said in ("without your work in: notes.txt", "merges cleanly", "stay behind: out\n"):
        assert said in done.stderr
    assert orq.git("log", "--format=%s", orq.agents()["Ana"]["branch"]) == "Raise\nStart\n"
    assert orq.git("rev-parse", "main") == main
    assert orq.read("node_modules/left/index.js") == "left\n"


def test_three_changelog_lines_are_foreseen_shown_and_merged(orq, model):
    orq.write("log", LINES)
    orq.commit()
    team = [{"nombre": name, "tarea": f"add {name}", "aislado": True} for name in ("B", "C", "D")]
    for name in "BCD":
        model.on(f"add {name}", runs(f"sed -i '1a- {name}' log"), "added")
    merges = [call("integrar", agente="B"), call("integrar", agente="C")]
    model.on("go", call("abrir", colegas=team), "waiting", merges, echo)
    said = orq.send("go", "Ana", yes=True)
    assert "<<<<<<< yours\n- B\n" in said["text"] and "`marcar: true`" in said["text"]
    receipts = orq.events(said, "parent_woken")[0]["text"]
    assert receipts.count("they may yet conflict: log") == 3
    orq.write("log", "News\n- B\n- C\n- old\n")
    assert "merged by hand already, in: log" in orq.run("integrate", "C").stdout
    model.on("touch it", runs("touch new"), "done")
    assert "conflicts in: log" in orq.run("send", "D", "touch it", "--yes").stderr
    assert "- D\n>>>>>>> theirs" in orq.run("integrate", "D", status=1).stderr
    model.on("mark it", call("integrar", agente="D", marcar=True), echo)
    assert "markers, to resolve: log" in orq.send("mark it", "Ana", yes=True)["text"]
    assert "=======\n- D\n>>>>>>> theirs\n" in orq.read("log") and orq.read("new") == ""


def test_a_worktrees_git_outlives_the_users_branches_and_their_commits(orq, model):
    orq.commit()
    for name in ("spare", "topic"):
        orq.git("switch", "-qc", name, "main")
        orq.write(name, name)
        orq.commit()
    model.on("begin", runs("echo 1 > new"), "ok")
    orq.run("send", "Ana", "begin", "--worktree", "--yes")
    orq.git("switch", "-q", "main")
    orq.git("branch", "-qD", "topic", "spare", orq.agents()["Ana"]["branch"])
    orq.git("reflog", "expire", "--expire=now", "--all")
    orq.git("gc", "-q", "--prune=now")
    model.on("go on", runs("git show HEAD:topic && git log --all > /dev/null"), echo)
    assert orq.send("go on", "Ana", yes=True)["text"] == "topic\n[exit 0]"
    orq.run("integrate", "Ana")
    orq.run("forget", "Ana", "--yes")
    assert orq.git("for-each-ref", "--format=%(refname)") == "refs/heads/main\n"


@pytest.mark.parametrize("tool", ["poetry", "pipenv"])
def test_an_environment_that_is_found_by_the_projects_path_is_copied(orq, model, tool):
    orq.write("src/shop.py", "RATE = 1\n")
    orq.write(".gitignore", "__pycache__\n")
    orq.commit()
    mark = urlsafe_b64encode(sha256(bytes(orq.project)).digest()).decode()[:8]
    place = ".cache/pypoetry" if tool == "poetry" else ".local/share"
    venv = Path(orq.env["HOME"], place, f"virtualenvs/shop-{mark}-py3.12")
    install_editable(venv, orq.project / "src")
    (venv / ".project").write_text(str(orq.project))
    model.on("raise it", runs("echo 'RATE = 2' > src/shop.py; .venv/bin/rate"), echo)
    assert orq.run("send", "Ana", "raise it", "--worktree", "--yes").stdout == "2\n[exit 0]\n"
    assert orq.git("diff", "--name-only", "main", orq.agents()["Ana"]["branch"]) == "src/shop.py\n"
    orq.run("integrate", "Ana")
    assert orq.git("status", "-s") == " M src/shop.py\n"


def test_a_copy_of_the_users_untracked_file_stays_off_the_branch(orq, model):
    orq.commit()
    orq.write("notes.txt", "private\n")
    model.on("copy it", runs("cp notes.txt a; mv notes.txt b; echo c > c"), "copied")
    team = [{"nombre": "B", "tarea": "copy it", "aislado": True}]
    model.on("go", call("abrir", colegas=team), "waiting", "done")
    orq.send("go", "Ana", yes=True)
    assert orq.git("ls-tree", "--name-only", orq.agents()["B"]["branch"]) == "c\n"


def test_a_chat_in_a_worktree_says_whether_it_merges_and_integrates(orq, model, terminal):
    orq.commit()
    model.on("add it", runs("echo 1 > new"), "Added.")
    terminal.run("chat", "--worktree", "--yes")
    terminal.shows("new agent")
    terminal.press("add it", "Enter")
    terminal.shows("The work merges cleanly.")
    assert not (orq.project / "new").exists()
    terminal.press("/integrate", "Enter")
    until((orq.project / "new").exists)
