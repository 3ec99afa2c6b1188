"""Isolated worktrees and their integration, with real git."""

import asyncio
import os
from asyncio import run

import pytest
from folders import files, repository, sh

from tools.history import merge, worktree
from tools.history.store import Store
from tools.history.worktrees import make
from tools.tool import ToolError


@pytest.fixture
def home(tmp_path):
    return str(tmp_path / "home")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "ws").mkdir()
    repository(tmp_path / "ws", "seq 9 > f; echo g > g; echo '*.log' > .gitignore")
    return str(tmp_path / "ws")


@pytest.fixture
def bruno(home, project):
    return run(worktree.create(home, project, "Bruno-1", {})).folder


def test_a_worktree_starts_from_the_files_as_they_are_without_secrets(home, project):
    sh(
        project,
        "echo k > old.pem; touch kept.log; git add -f old.pem kept.log; git commit -qm more",
    )
    sh(project, r"printf 'a\r\n' > new; chmod +x new; ln -s f l; rm g; echo 0 >> f; git add f")
    sh(project, "echo '* text=auto' > .gitattributes; echo K=1 > .env; touch x.log")
    before, state = files(project), sh(project, "git status -s; git rev-parse HEAD")
    made = run(worktree.create(home, project, "Bruno-1", {}))
    assert made.branch == "orq/Bruno-1"
    assert files(made.folder) == {
        path: file for path, file in before.items() if path not in (".env", "x.log")
    }
    assert sh(project, "git status -s; git rev-parse HEAD") == state
    assert sh(project, "git ls-tree --name-only orq/Bruno-1 .env old.pem") == "old.pem\n"
    sh(made.folder, "rm new")
    run(worktree.save(made.folder, "Work"))
    assert sh(made.folder, "git status -s; git log -1 --format=%an:%s") == "orq:Work\n"
    assert [c.path for c in run(worktree.integrate(made.folder, project)).changes] == ["new"]
    sh(project, "git fsck")


def test_no_hook_filter_or_monitor_of_the_repository_runs(home, project, tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "pre-commit"):
        os.symlink(program, f"{project}/.git/hooks/{hook}")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.external"):
        sh(project, f"git config {key} {program}")
    sh(project, "echo '* filter=x' > .gitattributes")
    folder = run(worktree.create(home, project, "B", {})).folder
    sh(folder, "echo 1 > g")
    assert "+1" in run(worktree.plan_integration(folder, project)).diff
    assert run(worktree.integrate(folder, project)).changes
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("prepare", ["true", "git init -q"])
def test_a_plain_folder_and_a_repository_with_no_commit_work(home, tmp_path, prepare):
    sh(tmp_path, f"mkdir plain; cd plain; {prepare}; echo 1 > a")
    source = str(tmp_path / "plain")
    child = run(worktree.create(home, source, "Iñaki 1", {})).folder
    grandchild = run(worktree.create(home, child, "G", {})).folder
    sh(grandchild, "echo 2 >> a")
    run(worktree.integrate(grandchild, child))
    run(worktree.integrate(child, source))
    assert sh(source, "cat a") == "1\n2\n"


@pytest.mark.parametrize("taken", ["orq/B", "orq", "orq/B/x"])
def test_a_branch_of_the_user_is_never_taken(home, project, taken):
    sh(project, f"git branch {taken}; touch new")
    assert run(worktree.create(home, project, "B", {})).branch != taken
    assert sh(project, f"git rev-parse {taken}") == sh(project, "git rev-parse main")


def test_creating_again_keeps_the_work_and_mends_a_crash(home, project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(make, "_carry", lambda *_: 1 / 0)
        run(worktree.create(home, project, "B", {}))
    made = run(worktree.create(home, project, "B", {}))
    assert files(made.folder) == files(project)
    sh(made.folder, "touch work")
    assert run(worktree.create(home, project, "B", {})) == made and "work" in files(made.folder)
    assert run(worktree.save(made.folder, "One")) == run(worktree.save(made.folder, "Two"))


def test_many_worktrees_are_made_at_once(home, project):
    async def team():
        return await asyncio.gather(
            *(worktree.create(home, project, f"C{n}", {}) for n in range(6))
        )

    assert all(files(made.folder) == files(project) for made in run(team()))


def test_integration_merges_with_uncommitted_edits_and_brings_only_what_is_new(project, bruno):
    sh(bruno, "sed -i s/1/one/ f; rm g; mkdir g; touch g/h; chmod +x f")
    sh(project, "sed -i s/9/nine/ f; chmod 600 f")
    planned = run(worktree.plan_integration(bruno, project))
    assert "-1\n+one\n" in planned.diff and "g/h" not in files(project)
    assert run(worktree.integrate(bruno, project)).changes == planned.changes
    assert sh(project, "cat f; stat -c %a f").split() == ["one", *"2345678", "nine", "700"]
    sh(project, "sed -i s/one/uno/ f")
    sh(bruno, "touch later")
    assert [c.path for c in run(worktree.integrate(bruno, project)).changes] == ["later"]
    assert run(worktree.integrate(bruno, project)).changes == ()


def test_a_conflict_changes_nothing_and_names_the_files(project, bruno):
    sh(bruno, "echo b > g; echo b > both; touch fine; mkdir d; touch d/x")
    sh(project, "echo p > g; echo p > both; ln -s .. d")
    before = files(project)
    with pytest.raises(ToolError, match=r"both, d/x, g\. Nothing was changed"):
        run(worktree.integrate(bruno, project))
    assert files(project) == before


def test_an_integration_cut_short_is_finished_and_reported_whole(project, bruno, monkeypatch):
    sh(bruno, "sed -i s/1/one/ f; echo b > g")
    sh(project, "sed -i s/9/nine/ f")
    planned = run(worktree.plan_integration(bruno, project)).changes
    write = merge._land
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(merge, "_land", lambda *words, **how: (write(*words, **how), 1 / 0))
        run(worktree.integrate(bruno, project, "job"))
    assert sh(project, "head -1 f; cat g") == "one\ng\n"
    assert run(worktree.integrate(bruno, project, "job")).changes == planned
    assert run(worktree.integrate(bruno, project, "job")).changes == planned
    assert sh(project, "cat f g").split() == ["one", *"2345678", "nine", "b"]


@pytest.mark.parametrize("rules", [".gitattributes", "d/.gitattributes", ".git/info/attributes"])
def test_a_repository_with_a_filter_never_gets_a_file_unfiltered(home, project, rules):
    sh(project, "git config filter.crypt.clean 'tr a-z n-za-m'; mkdir -p d .git/info")
    sh(project, f"echo 'plans filter=crypt' > {rules}; echo words > d/plans")
    sh(project, "git add -A; git commit -qm more")
    folder = run(worktree.create(home, project, "B", {})).folder
    sh(folder, "echo more >> d/plans")
    run(worktree.integrate(folder, project))
    assert sh(project, "cat d/plans") == "words\nmore\n"
    assert "words" not in sh(project, "git cat-file --batch-all-objects --batch | tr -cd a-z")
    assert run(worktree.plan_integration(folder, project)).off_branch == ("d/plans",)


def test_a_folder_that_becomes_a_repository_still_gets_worktrees(home, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.history.scan.RECENT_SECONDS", 0)
    sh(tmp_path, "mkdir plain; echo 1 > plain/a; touch -t 200001010000 plain/a")
    source = str(tmp_path / "plain")
    run(worktree.create(home, source, "A", {}))
    sh(source, "git init -q")
    assert files(run(worktree.create(home, source, "B", {})).folder) == files(source)


def test_a_branch_follows_its_latest_senders_ignore_file(home, project, tmp_path):
    sh(tmp_path, "mkdir -p a/git b/git; echo '*.a' > a/git/ignore; echo '*.[ab]' > b/git/ignore")
    first, second = ({"XDG_CONFIG_HOME": str(tmp_path / name)} for name in "ab")
    sh(project, "touch mine.a")
    folder = run(worktree.create(home, project, "B", first)).folder
    assert "mine.a" not in files(folder)
    sh(folder, "touch new.a new.b new.c")
    run(worktree.save(folder, "Work", second))
    assert [change.path for change in run(worktree.integrate(folder, project)).changes] == ["new.c"]


def test_an_integration_keeps_hard_links(project, bruno, tmp_path):
    os.link(f"{project}/g", tmp_path / "twin")
    sh(bruno, "echo new > g")
    run(worktree.integrate(bruno, project))
    assert (tmp_path / "twin").read_text() == "new\n"


def test_a_file_that_it_only_has_git_ignore_stays_in_the_project(home, project):
    sh(project, "echo mine > notes")
    folder = run(worktree.create(home, project, "B", {})).folder
    sh(folder, r"git rm -q --cached g notes; printf 'g\nnotes\n' >> .gitignore")
    sh(folder, "rm f; mkdir f; touch f/inner")
    run(worktree.integrate(folder, project))
    assert sh(project, "cat g notes; tail -1 .gitignore; ls f") == "g\nmine\nnotes\ninner\n"


def test_a_sparse_checkout_or_a_rename_to_a_secret_file_deletes_nothing(home, project):
    sh(project, "mkdir d; echo mine > d/notes; echo A=1 > settings")
    folder = run(worktree.create(home, project, "B", {})).folder
    sh(folder, "git sparse-checkout set other; test ! -e d; mv settings .env; rm g")
    done = run(worktree.integrate(folder, project))
    assert [change.path for change in done.changes] == ["g"] and done.behind == (".env",)


def test_committed_secret_files_stay_behind_only_once_they_differ(home, project):
    sh(project, "mkdir -p cases/more; echo A=1 | tee cases/a.env cases/b.env cases/more/c.env")
    sh(project, "git add cases; git commit -qm cases")
    folder = run(worktree.create(home, project, "B", {})).folder
    assert run(worktree.integrate(folder, project)).behind == ()
    sh(folder, "echo A=2 | tee cases/b.env cases/more/new.env")
    behind = run(worktree.integrate(folder, project)).behind
    assert behind == ("cases/b.env", "cases/more/new.env")


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("mkdir -p local/deep; mv d/notes local/deep/other", True),
        ("mkdir local; mv d/notes local; echo more >> local/notes", True),
        ("mkdir local; cp d/notes local; rm d/notes", True),
        ("mv d local", True),
        ("mv d/notes notes.bak", True),
        ("mkdir dist; mv d/notes dist", True),
        ("mkdir dist; cp -p d/notes dist; rm d/notes", False),
        ("mkdir local; echo other > local/notes; rm d/notes", False),
        ("cp d/notes notes.bak; mv d/notes d/renamed", False),
    ],
)
def test_a_file_moved_to_an_ignored_path_stays_and_a_deleted_one_goes(home, project, line, kept):
    sh(project, r"mkdir d; echo mine > d/notes; printf 'local\ndist\n*.bak' > .gitignore")
    folder = run(worktree.create(home, project, "B", {})).folder
    sh(folder, f"sleep .02; {line}")  # files' times are coarse
    done = run(worktree.integrate(folder, project))
    assert ("d/notes" in files(project)) == kept
    assert done.not_deleted == (("d/notes",) if kept else ())


def test_a_file_that_it_had_git_ignore_outlasts_a_backup(home, project, bruno, tmp_path):
    sh(bruno, "git rm -q --cached g; echo g >> .gitignore")
    elsewhere = Store(tmp_path / "elsewhere")
    worktree.unpack(elsewhere.home, bruno, worktree.pack(bruno, elsewhere, lambda *_: set()))
    done = run(worktree.integrate(worktree.folder_named(elsewhere.home, "Bruno-1"), project))
    assert [change.path for change in done.changes] == [".gitignore"]
