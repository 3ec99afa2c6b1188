"""`orq land`, as a user runs it."""

import pytest
from harness import ApiError, call, held

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def edit(old, new, path="a.txt"):
    return call("editar", ruta=path, viejo=old, nuevo=new)


def works(orq, task, *steps, agent="Ana", **settings):
    orq.model.on(task, *steps, f"Finished: {task}")
    done = orq.send(task, agent, yes=True, **settings)
    assert done["status"] == "done", done
    return done


def runs(orq, task, line, **settings):
    return works(orq, task, call("ejecutar", comando=line), **settings)


def land(orq, **fields):
    return orq.post("/agents/land", **{"agent": "Ana", "branch": "work"} | fields)


def users_state(orq):
    index = (orq.project / ".git/index").read_bytes()
    return index, orq.read(".git/HEAD"), orq.git("rev-parse", "HEAD"), orq.read("a.txt")


@pytest.fixture
def started(orq):
    orq.write("a.txt", LINES)
    orq.write(".gitignore", "*.log\n")
    orq.commit()
    return orq


def test_a_branch_holds_only_the_agents_lines_and_is_checked_and_described(started):
    orq = started
    orq.write("a.txt", LINES.replace("line 2\n", "mine\n"))
    orq.git("add", "a.txt")
    orq.write("notes.txt", "private\n")
    check = "grep -q ten a.txt"
    works(orq, "Spell ten", call("leer", ruta="a.txt"), edit("line 10\n", "ten\n"), check=check)
    runs(orq, "Add b", "echo b > b.txt; echo x > run.log; e=env; echo K=hunter2hunter2 > .$e")
    before = users_state(orq)

    done = orq.run("land", "Ana", "--branch", "work")

    assert users_state(orq) == before
    assert orq.git("show", "work:a.txt") == LINES.replace("line 10\n", "ten\n")
    assert orq.git("ls-tree", "--name-only", "work").split() == [".gitignore", "a.txt", "b.txt"]
    assert orq.git("log", "--format=%an %cn %s", "main..work") == (
        "Test Test Add b\nTest Test Spell ten\n"
    )
    for part in ("> Spell ten", "changed `a.txt` (+1 -1)", f"`{check}` passes", "## Cost"):
        assert part in done.stdout
    for part in ("someone else's:\n  created b.txt", "git, so left out:\n  run.log", "  .env"):
        assert part in done.stderr
    assert not orq.git("fsck", "--no-reflogs", "--unreachable")
    assert "There is a branch work" in orq.run("land", "Ana", "--branch", "work", status=1).stderr


def test_a_check_that_passes_only_with_the_users_files_fails_on_the_branch(started):
    started.write("helper.txt", "untracked\n")
    runs(started, "Add b", "echo b > b.txt", check="cat helper.txt b.txt")
    done = started.run("land", "Ana", "--branch", "work", status=1)
    assert "**fails**" in done.stdout
    assert "helper.txt: No such file" in done.stdout
    assert started.git("show", "work:b.txt") == "b\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sed -i s/mine/ours/ a.txt", "-line 2\n+mine"),
        ("mv a.txt b.txt", "+mine"),
        ("echo more >> notes.txt", "notes.txt: the change rests on a file"),
        ("mv notes.txt public.txt", "public.txt: it was made from notes.txt"),
        ("cp notes.txt public.txt", "public.txt: it was made from notes.txt"),
        ("cp notes.txt .gitignore", ".gitignore: it was made from notes.txt"),
        ("cp a.txt b.txt", "b.txt: it was made from a.txt"),
        ("mkdir gone && echo x > gone/x", "gone/x: it takes the place"),
    ],
)
def test_a_change_that_rests_on_uncommitted_work_is_refused(started, line, said):
    orq = started
    orq.write("gone", "a file\n")
    orq.commit()
    (orq.project / "gone").unlink()
    orq.write("a.txt", LINES.replace("line 2\n", "mine\n"))
    orq.write("notes.txt", "private\n")
    runs(orq, "Work", f"{line}; echo c > c.txt")
    objects = orq.git("count-objects", "-v")

    assert said in orq.run("land", "Ana", "--branch", "work", status=1).stderr

    assert not orq.git("branch", "--list", "work")
    assert orq.git("count-objects", "-v") == objects
    assert [file["path"] for file in land(orq, paths=["c.txt"])["files"]] == ["c.txt"]


def test_after_a_merge_only_the_new_work_lands_and_undone_work_never_does(started):
    orq = started
    runs(orq, "First", "sed -i 's/line 5$/five/' a.txt")
    land(orq)
    orq.git("checkout", "-q", "a.txt")
    orq.git("merge", "-q", "work")
    assert not land(orq, branch="nothing")["made"]
    runs(orq, "Second", "sed -i s/five/FIVE/ a.txt")
    runs(orq, "Third", "echo c > c.txt")
    orq.post("/agents/undo", agent="Ana", yes=True)
    assert [commit["subject"] for commit in land(orq, branch="more")["commits"]] == ["Second"]
    assert orq.git("show", "more:a.txt") == LINES.replace("line 5\n", "FIVE\n")


def test_the_users_later_copy_of_an_agents_file_stops_nothing(started):
    runs(started, "Add b", "echo b > b.txt")
    started.write("b.bak", "b\n")
    assert land(started)["made"]


@pytest.mark.parametrize("switch", ["other", "-c fix other", "--detach other"])
def test_what_a_switch_of_branches_brought_is_not_the_agents(started, switch):
    orq = started
    orq.git("switch", "-qc", "other")
    orq.write("a.txt", LINES.replace("line 2\n", "theirs\n"))
    orq.write("theirs.txt", "of another branch\n")
    (orq.project / ".gitignore").unlink()
    orq.commit()
    orq.git("switch", "-q", "main")
    line = f"git switch -q {switch} && echo end >> a.txt && git commit -qam End"
    runs(orq, "Go over", line, allow=["ejecutar(git *)"])
    runs(orq, "Add b", "echo b > b.txt")
    orq.git("switch", "-q", "main")
    assert [file["path"] for file in land(orq)["files"]] == ["a.txt", "b.txt"]
    assert orq.git("show", "work:a.txt") == f"{LINES}end\n"


def test_a_stash_that_the_agent_pops_brings_none_of_the_users_lines(started):
    orq = started
    orq.write("a.txt", LINES.replace("line 2\n", "mine\n"))
    runs(orq, "Put aside", "git stash -q", allow=["ejecutar(git stash*)"])
    runs(orq, "Go on", "git stash pop -q; echo end >> a.txt", allow=["ejecutar(git stash*)"])
    assert "mine" in orq.read("a.txt")
    land(orq)
    assert orq.git("show", "work:a.txt") == f"{LINES}end\n"


def test_two_agents_of_one_file_and_a_worktree_land_as_branches_that_merge(started):
    orq = started
    runs(orq, "Top", "sed -i 's/line 1$/top/' a.txt")
    runs(orq, "End", "sed -i 's/line 20$/end/' a.txt", agent="Bea")
    orq.model.on("Middle", call("ejecutar", comando="sed -i 's/line 9$/middle/' a.txt"), "ok")
    orq.run("send", "Eva", "Middle", "--worktree", "--yes")
    for agent in ("Ana", "Bea", "Eva"):
        [file] = land(orq, agent=agent, branch=f"by-{agent}")["files"]
        assert (file["added"], file["removed"], file["observed"]) == (1, 1, agent != "Eva")
    orq.git("checkout", "-q", "a.txt")
    orq.git("merge", "-q", "by-Ana", "by-Bea", "by-Eva")
    assert {"top", "middle", "end"} <= set(orq.read("a.txt").split())


def test_a_conflict_that_the_agent_resolved_in_its_worktree_lands_as_resolved(started):
    orq = started
    orq.model.on("Five", call("ejecutar", comando="sed -i 's/line 5$/five/' a.txt"), "ok")
    orq.run("send", "Ana", "Five", "--worktree", "--yes")
    orq.write("a.txt", LINES.replace("line 5\n", "cinco\n"))
    orq.write("theirs.txt", "new on main\n")
    orq.commit()
    assert land(orq, dry_run=True)["base"] == orq.git("rev-parse", "main~").strip()
    resolve = "sed -i '/^[<=>]/d' a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue"
    runs(orq, "Rebase", f"git rebase main; {resolve}")
    assert [file["path"] for file in land(orq)["files"]] == ["a.txt"]
    assert orq.git("rev-parse", "work~") == orq.git("rev-parse", "main")
    assert orq.git("show", "work:a.txt") == LINES.replace("line 5\n", "cinco\nfive\n")


def test_what_the_agent_committed_itself_lands_onto_an_earlier_commit(started):
    runs(started, "Add b", "echo b > b.txt; git add b.txt; git commit -qm b")
    assert "--onto" in land(started)["notes"][0]
    assert [file["path"] for file in land(started, onto="main~")["files"]] == ["b.txt"]


def test_files_that_a_sparse_checkout_removed_are_not_deleted(started):
    sparse = "git sparse-checkout set --no-cone /b.txt; echo b > b.txt"
    started.model.on("Narrow", call("ejecutar", comando=sparse), "ok")
    started.git("sparse-checkout", "set", "--no-cone", "/*")
    started.send("Narrow", "Ana", yes=True, sandbox="off", allow=["ejecutar"])
    assert not (started.project / "a.txt").exists()
    assert [file["path"] for file in land(started)["files"]] == ["b.txt"]


def test_a_filtered_file_is_never_committed_as_it_is_on_disk(started):
    orq = started
    orq.git("config", "filter.hide.clean", "tr a-z n-za-m")
    orq.write(".gitattributes", "*.hidden filter=hide\n")
    runs(orq, "Hide", "echo plain > x.hidden")
    assert "orq runs no filter" in land(orq)["blocked"][0]["why"]


def test_a_file_that_gained_a_key_stays_out(started):
    orq = started
    orq.env["DEPLOY_TOKEN"] = "tok-4f9a8b7c6d5e"
    runs(orq, "Leak", "printf 'tok-4f9a%s' 8b7c6d5e > conf.py; echo b > b.txt")
    done = land(orq)
    assert [file["path"] for file in done["files"]] == ["b.txt"]
    assert [file["path"] for file in done["left"]] == ["conf.py"]


def test_a_repository_with_no_commit_gets_a_first_one_and_a_dry_run_gets_nothing(orq):
    runs(orq, "Begin", "echo a > a.txt")
    assert "created `a.txt`" in land(orq, dry_run=True)["description"]
    assert not orq.git("for-each-ref")
    land(orq)
    assert orq.git("show", "work:a.txt") == "a\n"


def test_bad_names_and_a_busy_agent_are_refused(started):
    orq = started
    runs(orq, "Add b", "echo b > b.txt")
    for name in ("", "a b", "-f", "HEAD", "a..b", "@{-1}", "main", "main/x"):
        with pytest.raises(ApiError, match="branch"):
            land(orq, branch=name)
    with pytest.raises(ApiError, match="no commit 'nowhere'"):
        land(orq, onto="nowhere")
    orq.model.on("Wait", reply := held("done"))
    orq.submit("Wait", "Ana")
    reply.reached()
    with pytest.raises(ApiError, match="busy"):
        land(orq)
    reply.release()


NOTES = "".join(f"a private thought, number {n}\n" for n in range(6))


@pytest.mark.parametrize(
    "line",
    [
        "sed s/5/five/ notes.txt > b.txt",
        "mv notes.txt b.txt && echo more >> b.txt",
        "head -4 notes.txt >> a.txt",
    ],
)
def test_an_edited_copy_of_an_untracked_file_does_not_land(started, line):
    started.write("notes.txt", NOTES)
    runs(started, "Copy", line)
    assert "made from notes.txt" in land(started)["blocked"][0]["why"]


def test_lines_that_a_commit_has_too_make_no_copy(started):
    started.write("licensed.txt", NOTES)
    started.commit()
    started.write("draft.txt", f"{NOTES}only in my draft\n")
    runs(started, "Add b", "(cat licensed.txt; echo the work of the agent) > b.txt")
    assert land(started)["made"]


def test_a_dry_run_needs_no_name(started):
    runs(started, "Add b", "echo b > b.txt")
    started.git("config", "user.useConfigOnly", "true")
    env = {name: value for name, value in started.env.items() if not name.endswith("_EMAIL")}
    assert land(started, env=env, dry_run=True)["files"]
    with pytest.raises(ApiError, match="does not know your name"):
        land(started, env=env)
