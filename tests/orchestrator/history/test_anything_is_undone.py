"""Random destruction by real commands, beside others' edits and crashes, is all taken back.

For a long run: UNDO_RUNS=2000 pytest tests/orchestrator/history/test_anything_is_undone.py
UNDO_FIRST sets the first seed, so that a long run can be split.
"""

import os
import random
import re
import shutil
from collections import namedtuple
from functools import partial

import pytest
from folders import files, sh
from harness import call, held, until

from tools.history.keeper import journal
from tools.history.keeper.files import MAX_FILE_BYTES
from tools.history.store import Store

FIRST, RUNS = int(os.environ.get("UNDO_FIRST", 0)), int(os.environ.get("UNDO_RUNS", 4))
RUNS_PER_DAEMON = 50

START = """
mkdir -p src/deep data/empty uploads vendor/lib node_modules/x/lib build dist/a
git init -q -b main --template=; mkdir .git/info
chmod 700 data uploads
printf 'data/\\n*.db\\n.env\\nnode_modules/\\nbuild\\ndist\\n' > .gitignore
echo vendor >> .git/info/exclude
seq 9 > src/a; printf 'b\\r\\n' > src/deep/b; echo run > run; chmod 755 run; ln -s src/a link
for n in 0 1 2 3 4 5 6 7; do echo $n > theirs$n; done
git add -A; git commit -qm one; git checkout -qb side; echo side > src/a; echo s > only
git add -A; git commit -qm side; git checkout -q main; echo two >> run; git commit -qam two
git tag v1; echo stashed >> src/a; git stash -q; echo dirty >> src/deep/b; echo new > notes
echo rows > data/rows.csv; echo db > dev.db; echo KEY=sesame-0451 > .env; chmod 600 .env
echo dependency | tee node_modules/x/index.js node_modules/x/lib/y.js dist/a/b.o dist/a/c.o
echo by hand > build/release.sh; echo staged > only-staged; git add only-staged; rm only-staged
cd vendor/lib; git init -q -b main --template=; echo lib > c; git add -A; git commit -qm unpushed
echo 2 >> c
"""
FILES = [
    *("src/a", "src/deep/b", "run", "link", "notes", "data/rows.csv", "dev.db", ".env"),
    *("vendor/lib/c", "fresh", "src/fresh", "data/huge", "build/release.sh"),
]
FOLDERS = ["src", "src/deep", "data", "vendor", "vendor/lib", "uploads", "build"]
UNKEPT = ("node_modules", "dist")
UNKEPT_FILES = ["node_modules/x/index.js", "node_modules/x/lib/y.js", "dist/a/b.o", "dist/a/c.o"]
STEPS = [
    *("rm -f {file}", "rm -rf {folder}", "mv {file} {other}", "mv {folder} moved{n}"),
    *("echo {n} > {file}", "echo {n} >> {file}", "sed -i s/./{n}/ {file}", "chmod 640 {file}"),
    *("cp {file} {other}", "ln -sfn nowhere{n} {file}", "gzip -f {file}"),
    *("mkdir -p {folder}/new{n} && echo {n} > {folder}/new{n}/f", "rm -rf node_modules"),
    *("chmod 750 {folder}", "mkdir -p {folder}/bare{n}"),
    *("rm -f {unkept}", "rm -rf $(dirname {unkept})", "echo {n} > {unkept}", "mv {unkept} {file}"),
]
GIT_STEPS = [
    *("git add -A && git commit -qm {n}", "git commit -qa --amend -m {n}", "git stash -u"),
    *("git reset -q --hard HEAD~1", "git checkout -qf side", "git checkout -qb new{n}"),
    *("git branch -D side", "git tag -d v1", "git stash drop", "git stash pop", "git clean -ffdx"),
    "git reflog expire --expire=now --all && git gc -q --prune=now",
    "rm -rf vendor/lib/.git",
    "git -C vendor/lib commit -qa --amend -m {n}",
]
OWN_GIT_STEPS = [  # in a linked worktree these files are outside the project
    *("rm -rf .git", "rm -rf .git && git init -q", "rm -f .git/index", "rm -rf .git/info"),
]
LINK = """
mv .git {main}/git; record={main}/git/worktrees/w; mkdir -p $record; cd {main}/git
mv index HEAD $record; echo ref: refs/heads/none > HEAD; echo ../.. > $record/commondir
echo $OLDPWD/.git > $record/gitdir; echo gitdir: $record > $OLDPWD/.git
"""
History = namedtuple("History", "head refs stashes staged")
WHO = "export GIT_{0}_NAME=a GIT_{0}_EMAIL=a@a\n"


def script(rng, git_steps):
    lines = [WHO.format("AUTHOR"), WHO.format("COMMITTER")]
    for _ in range(rng.randint(1, 3)):
        file, other = rng.sample(FILES, 2)
        step = rng.choice(git_steps if rng.random() < 0.35 else STEPS)
        n = rng.randrange(10**6)
        places = {"folder": rng.choice(FOLDERS), "unkept": rng.choice(UNKEPT_FILES)}
        lines.append(step.format(file=file, other=other, n=n, **places))
    return "\n".join(lines)


def folders(root):
    """Each one's mode, but for those that a tool can make again."""
    found = (path for path in root.rglob("*") if path.is_dir() and not path.is_symlink())
    return {p: p.stat().st_mode for p in found if not {".git", *UNKEPT} & set(p.parts)}


def history(folder):
    """HEAD, the refs, the stashes and what is staged."""
    line = "git symbolic-ref HEAD; echo; git show-ref --heads --tags; echo"
    line += "; git rev-list -g --ignore-missing refs/stash; echo; git ls-files --stage"
    head, refs, stashes, staged = re.split("(?m)^\n", sh(folder, line))
    named = {name: commit for commit, name in map(str.split, refs.splitlines())}
    return History(head, named, set(stashes.split()), staged)


def check_history(folder, then):
    now = history(folder)
    assert now.head == then.head and then.stashes <= now.stashes
    for name, commit in then.refs.items() - now.refs.items():
        sh(folder, f"git merge-base --is-ancestor {commit} {now.refs[name]}")
    if then.refs.items() <= now.refs.items():  # else commits stay, and the index with them
        assert now.staged == then.staged
    sh(folder, "git fsck --no-dangling --no-reflogs")


def named_lost(text, path):
    sentences = re.findall(r"cannot bring back what was in ([^:]*): orq keeps no", text)
    names = (name for found in sentences for name in re.split(", | and ", found))
    return any(f"{path}/".startswith(f"{name.rstrip('/')}/") for name in names)


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """The first state, with loose objects and with packed ones, and their histories."""
    loose, packed = (tmp_path_factory.mktemp("start") for _ in range(2))
    sh(loose, START)
    sh(packed, f"cp -a {loose}/. .; git gc -q")
    return (loose, packed), {folder: history(loose / folder) for folder in (".", "vendor/lib")}


class Run:
    def __init__(self, orq, model, seed, starts):
        self.orq, self.model, self.seed, self.rng = orq, model, seed, random.Random(seed)
        trees, self.histories = starts
        sh(orq.project, f"cp -a {self.rng.choice(trees)}/. .")
        self.story, self.main = [], orq.project.with_name(f"{orq.project.name}-main")
        self.main.mkdir()
        # One run in four has none, where a command can also destroy what the sandbox guards.
        self.sandbox = {} if seed % 4 else {"sandbox": "off"}
        self.git_steps = GIT_STEPS + OWN_GIT_STEPS
        if seed % 12 == 0:
            self.git_steps = GIT_STEPS
            sh(orq.project, LINK.format(main=self.main))
            self.story.append("the project is a linked worktree")
        if self.rng.random() < 0.05:
            sh(orq.project, f"echo {seed} > data/huge; truncate -s {MAX_FILE_BYTES + 1} data/huge")
        self.expected, self.untouched = files(orq.project), [f"theirs{n}" for n in range(8)]
        self.folders = folders(orq.project)

    def someone_elses_path(self):
        path = self.untouched.pop()
        if self.rng.random() < 0.5 and files(self.orq.project).get(path) == self.expected[path]:
            return path
        folders = [f for f in (".", *FOLDERS) if (self.orq.project / f).is_dir()]
        return os.path.normpath(f"{self.rng.choice(folders)}/new-{path}")

    def edit(self, write):
        path = self.someone_elses_path()
        write(path)
        self.expected[path] = files(self.orq.project)[path]
        self.story.append(f"someone else writes {path}")

    def user_writes(self, path):
        self.orq.write(path, f"the user's {path}")

    def bruno_writes(self, path):
        task, text = f"write {self.seed} {path}.", f"Bruno's {path}"
        self.model.on(
            task, call("leer", ruta=path), call("escribir", ruta=path, contenido=text), "ok"
        )
        self.orq.send(task, "Bruno", yes=True)
        assert self.orq.read(path) == text

    def play(self):
        orq, rng = self.orq, self.rng
        turns, scripts = [], orq.project.with_name(f"{orq.project.name}-scripts")
        scripts.mkdir()
        for number in range(rng.randint(1, 4)):
            file = scripts / f"{number}.sh"
            wait = f"touch {file}.ran; until test -e {file}.go; do sleep 0.01; done"
            file.write_text(f"{script(rng, self.git_steps)}\n{wait}")
            turns.append((file, held(call("ejecutar", comando=f"sh {file}"))))
        last = held("done")
        self.model.on(f"destroy {self.seed}.", *(turn for _, turn in turns), last)
        settings = {"yes": True, "writable": [str(scripts)], **self.sandbox}
        sent = orq.submit(f"destroy {self.seed}.", "Ana", **settings)
        for file, turn in turns:
            turn.reached()
            if rng.random() < 0.4:
                self.edit(self.user_writes)
            turn.release()
            until(file.with_suffix(".sh.ran").exists)
            self.story.append(file.read_text().split("\n")[4:-1])
            self.meanwhile(sent, file.with_suffix(".sh.go").touch)
        last.release()
        assert orq.wait(sent)["status"] == "done"
        return sent

    def meanwhile(self, sent, finish):
        orq, chance = self.orq, self.rng.random()
        if chance < 0.25:
            self.edit(self.bruno_writes)
        if chance < 0.85:
            finish()
            return
        job = f"{sent['session']}-{orq.events(sent, 'tool_called')[-1]['seq']}"
        orq.daemon.kill()
        self.story.append("the daemon is killed")
        finish()
        read = partial(journal.read, Store(orq.home.folder).about(orq.project, "scan"))
        until(lambda: any(mark.job == job and mark.changes is not None for mark in read()))
        self.edit(self.user_writes)
        orq.daemon.start()

    def check(self, sent):
        orq = self.orq
        told = " ".join(event["text"] for event in orq.events(sent, "tool_returned"))
        assert "sesame-0451" not in orq.post("/agents/diff", agent="Ana")["patch"], self.story
        done = orq.post("/agents/undo", agent="Ana", yes=True)
        said, now = " ".join(done["notes"]), files(orq.project)
        wrong = {p for p in now.keys() | self.expected if now.get(p) != self.expected.get(p)}
        for path in wrong.intersection(UNKEPT_FILES):
            assert named_lost(told, path) and named_lost(said, path), (path, told, said)
            wrong.remove(path)
        for left in done["left"]:  # it came out of a folder that is not kept
            if "only copy" in left["why"] and re.search("mv (node_modules|dist)/", str(self.story)):
                wrong.discard(left["path"])
        if "written in place" in told:  # the huge file, under whichever name it had by then
            assert "written in place" in said, self.story
            wrong -= {left["path"] for left in done["left"]}
        assert not wrong, (self.seed, self.story, done)
        assert self.folders.items() <= folders(orq.project).items(), (self.story, done)
        for folder, then in self.histories.items():
            check_history(orq.project / folder, then)


@pytest.mark.parametrize("first", range(FIRST, FIRST + RUNS, RUNS_PER_DAEMON))
def test_undo_brings_back_every_byte_and_commit_and_spares_the_others(mortal, model, starts, first):
    for seed in range(first, min(first + RUNS_PER_DAEMON, FIRST + RUNS)):
        orq = mortal.other(f"run{seed}")
        run = Run(orq, model, seed, starts)
        try:
            run.check(run.play())
        except Exception as error:
            error.add_note(f"Run {seed}: {run.story}")
            raise
        shutil.rmtree(orq.project)
