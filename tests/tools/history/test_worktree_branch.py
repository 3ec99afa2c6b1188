"""A worktree's branch holds the agent's work alone, as git itself would commit it."""

import os
import random
from asyncio import run

import pytest
from folders import files, repository, sh
from harness import needs

from tools.history import worktree
from tools.history.scan import Scan
from tools.tool import ToolError

# What each makes before the first commit, and after it.
FEATURES = {
    "crlf": (r"echo '*.bat text eol=crlf' >> .gitattributes; printf '1\r\n2\r\n' > a.bat", ""),
    "auto": (r"echo '*.txt text=auto' >> .gitattributes; printf '1\r\n2\r\n' > a.txt", ""),
    "ident": ("echo '*.c ident' >> .gitattributes; echo '$Id$' > a.c", "rm a.c; git checkout a.c"),
    "lfs": ("git lfs install --local; git lfs track '*.bin'; seq 500 > a.bin", ""),
    "sparse": ("mkdir far; echo 1 > far/x", "git sparse-checkout set --no-cone '/*' '!/far'"),
    "submodule": ("git init -q sub; cd sub; echo s > s; git add s; git commit -qm s; cd ..", ""),
    "secret": ("echo k > old.pem", "echo K=1 > .env"),
    "link": ("ln -s f l", ""),
    "no modes": ("git config core.filemode false", ""),
    "untracked": ("", "echo private > notes.md; mkdir drafts; echo private > drafts/a"),
    "dirty": ("", "sed -i s/^9$/private/ f; rm gone; echo private > staged; git add staged"),
}
WORK = (
    r"sed -i s/^1$/one/ f; rm g; echo new > new; chmod +x new; touch x.log; printf 'n\r\n' > n.txt;"
    r"for x in a.bat a.txt a.c a.bin; do if [ -f $x ]; then printf '3\r\n' >> $x; fi; done"
)
START = "seq 9 > f; echo g > g; echo 1 > gone; echo '*.log' > .gitignore"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "ws").mkdir()
    return str(tmp_path / "ws")


def create(project, name="B", **how):
    return run(worktree.create(f"{os.path.dirname(project)}/home", project, name, {}, **how))


@pytest.mark.parametrize("seed", range(5))
def test_the_branch_is_what_git_commits_of_the_same_work(project, tmp_path, seed):
    needs("git-lfs")
    dice = random.Random(seed)
    chosen = [name for name in FEATURES if not seed or dice.random() < 0.5]
    repository(project, "; ".join(filter(None, [START, *(FEATURES[n][0] for n in chosen)])))
    sh(tmp_path, "cp -a ws twin")
    for name in chosen:
        sh(project, FEATURES[name][1])
        if name not in ("secret", "untracked", "dirty"):
            sh(tmp_path / "twin", FEATURES[name][1])
    expected = sh(tmp_path / "twin", f"{WORK}; git add -A; git write-tree")
    state = sh(project, "git status -s; git rev-parse HEAD")
    made = create(project, commit="HEAD" if seed % 3 == 2 else None)
    assert sh(made.folder, "git status -s") == ""
    sh(made.folder, WORK + ("; git add -A; git commit -qm mine" if seed % 2 else ""))
    run(worktree.save(made.folder, "Work"))
    assert sh(project, f"git rev-parse {made.branch}^{{tree}}") == expected
    assert sh(project, f"git rev-list --count main..{made.branch}") == "1\n"
    assert "private" not in sh(project, "git log --all -p; git fsck --connectivity-only")
    assert sh(project, "git status -s; git rev-parse HEAD") == state
    run(worktree.integrate(made.folder, project))
    assert {p: f for p, f in files(project).items() if p[:2] == "a."} == {
        p: f for p, f in files(tmp_path / "twin").items() if p[:2] == "a."
    }
    if "lfs" in chosen:
        assert sh(project, f"git cat-file --filters {made.branch}:a.bin").endswith("500\n3\n")


def test_work_on_the_users_uncommitted_lines_is_named_and_still_integrates(project):
    repository(project, START)
    sh(project, "echo private > notes; sed -i s/9/private/ f")
    made = create(project)
    sh(made.folder, "echo more >> notes; echo more >> f; echo b > g; git add -A; git commit -qm b")
    run(worktree.save(made.folder, "Work"))
    assert sh(project, f"git diff --name-only main {made.branch}") == "g\n"
    done = run(worktree.integrate(made.folder, project))
    assert done.off_branch == ("f", "notes") and len(done.changes) == 3


@pytest.mark.parametrize("uncommitted", ["true", "echo private > notes"])
def test_a_rebase_moves_only_its_own_branch_and_settles_the_conflict(project, uncommitted):
    repository(project, START)
    sh(project, uncommitted)
    made = create(project)
    sh(made.folder, "echo b > g; git commit -qam mine")
    sh(project, "echo u > g; git commit -qam users")
    main = sh(project, "git rev-parse main")
    worktree.refresh(made.folder, project, {})
    sh(made.folder, "git rebase main; echo ub > g; git add g")
    with pytest.raises(ToolError, match="unfinished"):
        run(worktree.save(made.folder, "Work"))
    sh(made.folder, "GIT_EDITOR=true git rebase --continue; git branch -f main HEAD")
    run(worktree.save(made.folder, "Work"))
    assert sh(project, f"git rev-parse main {made.branch}^") == main * 2
    assert sh(project, f"git log -1 --format=%s --name-only {made.branch}") == "mine\n\ng\n"
    assert [c.path for c in run(worktree.integrate(made.folder, project)).changes] == ["g"]


def test_leaving_the_users_uncommitted_work_behind_does_not_delete_it(project):
    repository(project, START)
    sh(project, "echo private > notes; sed -i s/9/private/ f")
    made = create(project)
    sh(made.folder, "git switch -qc fix main; sed -i s/1/one/ f")
    assert [c.path for c in run(worktree.integrate(made.folder, project)).changes] == ["f"]
    assert sh(project, "cat notes f").split() == ["private", "one", *"2345678", "private"]
    assert sh(project, f"git show {made.branch}:f").split() == ["one", *"23456789"]


def test_work_is_news_until_it_is_merged_and_only_unsaved_work_takes_a_scan(project, monkeypatch):
    repository(project, START)
    made = create(project)
    assert not worktree.has_news(made.folder)
    sh(made.folder, "touch new")
    assert worktree.has_news(made.folder)
    run(worktree.save(made.folder, "Work"))
    with monkeypatch.context() as patch:
        patch.delattr(Scan, "run")
        assert worktree.has_news(made.folder)
    sh(project, f"git merge -q {made.branch}")
    assert not worktree.has_news(made.folder)
    sh(made.folder, "rm new")  # as it began, which the user's branch no longer is
    assert worktree.has_news(made.folder)


def test_a_branch_that_the_user_took_over_is_not_moved(project):
    repository(project, START)
    made = create(project)
    sh(project, f"git switch -q {made.branch}; echo u > g; git commit -qam users; git switch -q -")
    sh(made.folder, "touch new")
    with pytest.raises(ToolError, match="commits that orq did not make"):
        run(worktree.save(made.folder, "Work"))
    run(worktree.integrate(made.folder, project))
    assert sh(project, f"git show {made.branch}:g") == "u\n" and worktree.has_news(made.folder)


def test_a_link_in_the_agents_repository_is_never_written_through(project, tmp_path):
    repository(project, START)
    made = create(project)
    sh(made.folder, f"echo mine > {tmp_path}/other; ln -sf {tmp_path}/other .git/index; touch new")
    with pytest.raises(ToolError, match="is a link"):
        run(worktree.save(made.folder, "Work"))
    assert (tmp_path / "other").read_text() == "mine\n"


def test_a_conflict_shows_its_hunks_and_has_two_ways_on(project):
    repository(project, "printf 'News\\n- old\\n' > log; echo g > g; echo out > .gitignore")
    ana, bea, cy = (create(project, name).folder for name in "ABC")
    for folder, name in ((ana, "a"), (bea, "b"), (cy, "c")):
        sh(folder, f"sed -i '1a- {name}' log; touch {name} out")
    assert run(worktree.integrate(ana, project)).behind == ("out",)
    with pytest.raises(worktree.Conflicting) as caught:
        run(worktree.integrate(bea, project))
    assert caught.value.hunks(lambda path: False) == (
        "log:2\n<<<<<<< yours\n- a\n||||||| base\n=======\n- b\n>>>>>>> theirs"
    )
    assert caught.value.hunks(lambda path: True) == ""
    sh(project, "echo '- b' >> log; echo u > g")
    done = run(worktree.integrate(bea, project))
    assert done.by_hand == ("log",) and [change.path for change in done.changes] == ["b"]
    sh(cy, "rm g")
    done = run(worktree.integrate(cy, project, markers=True))
    assert (done.marked, done.skipped) == (("log",), ("g",))
    marked = "News\n<<<<<<< yours\n- a\n=======\n- c\n>>>>>>> theirs\n- old\n- b\nu\n"
    assert sh(project, "cat log g c") == marked
    assert run(worktree.integrate(cy, project)).changes == ()


@pytest.mark.parametrize("theirs", ["s/5/five/", "/5/d"])
def test_another_change_to_the_same_line_is_not_a_merge_by_hand(project, theirs):
    repository(project, START)
    folder = create(project).folder
    sh(folder, f"sed -i {theirs} f")
    sh(project, "sed -i s/5/cinco/ f; echo five >> f")
    with pytest.raises(worktree.Conflicting):
        run(worktree.integrate(folder, project))


def test_an_edited_copy_of_an_untracked_file_stays_off_the_branch(project):
    repository(project, START)
    sh(project, "seq -f 'a private thought, number %g' 6 > notes")
    made = create(project)
    sh(made.folder, "sed s/5/five/ notes > copy; seq -f 'the work, part %g' 6 > g")
    run(worktree.save(made.folder, "Work"))
    assert sh(project, f"git diff --name-only main {made.branch}") == "g\n"
