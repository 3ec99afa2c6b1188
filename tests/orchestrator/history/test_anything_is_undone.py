"""Random destruction by real commands, beside others' edits and crashes, is all taken back.

For a long run: UNDO_RUNS=2000 pytest tests/orchestrator/history/test_anything_is_undone.py
"""

import os
import random
import shutil
from functools import partial

import pytest
from folders import files, sh
from harness import call, held, until

from tools.history.keeper import journal
from tools.history.keeper.files import MAX_FILE_BYTES
from tools.history.store import Store

FIRST, RUNS = int(os.environ.get("UNDO_FIRST", 0)), int(os.environ.get("UNDO_RUNS", 4))
RUNS_PER_DAEMON = 20

START = """
mkdir -p src/deep data/empty uploads vendor/lib node_modules/x; git init -q -b main
chmod 700 data uploads
printf 'data/\\n*.db\\n.env\\nnode_modules/\\n' > .gitignore; echo vendor >> .git/info/exclude
seq 9 > src/a; printf 'b\\r\\n' > src/deep/b; echo run > run; chmod 755 run; ln -s src/a link
for n in 0 1 2 3 4 5 6 7; do echo $n > theirs$n; done
git add -A; git commit -qm one; git checkout -qb side; echo side > src/a; echo s > only
git add -A; git commit -qm side; git checkout -q main; echo two >> run; git commit -qam two
git tag v1; echo stashed >> src/a; git stash -q; echo dirty >> src/deep/b; echo new > notes
echo rows > data/rows.csv; echo db > dev.db; echo KEY=sesame-0451 > .env; chmod 600 .env
echo dependency > node_modules/x/index.js
cd vendor/lib; git init -q -b main; echo lib > c; git add -A; git commit -qm unpushed; echo 2 >> c
"""
FILES = [
    *("src/a", "src/deep/b", "run", "link", "notes", "data/rows.csv", "dev.db", ".env"),
    *("vendor/lib/c", "fresh", "src/fresh", "data/huge"),
]
FOLDERS = ["src", "src/deep", "data", "vendor", "vendor/lib", "uploads"]
STEPS = [
    *("rm -f {file}", "rm -rf {folder}", "mv {file} {other}", "mv {folder} moved{n}"),
    *("echo {n} > {file}", "echo {n} >> {file}", "sed -i s/./{n}/ {file}", "chmod 640 {file}"),
    *("cp {file} {other}", "ln -sfn nowhere{n} {file}", "gzip -f {file}"),
    *("mkdir -p {folder}/new{n} && echo {n} > {folder}/new{n}/f", "rm -rf node_modules"),
    *("chmod 750 {folder}", "mkdir -p {folder}/bare{n}"),
]
GIT_STEPS = [
    *("git add -A && git commit -qm {n}", "git commit -qa --amend -m {n}", "git stash -u"),
    *("git reset -q --hard HEAD~1", "git checkout -qf side", "git checkout -qb new{n}"),
    *("git branch -D side", "git tag -d v1", "git stash drop", "git stash pop", "git clean -ffdx"),
    "git reflog expire --expire=now --all && git gc -q --prune=now",
    *("rm -rf .git", "rm -rf .git && git init -q", "rm -rf vendor/lib/.git"),
    "git -C vendor/lib commit -qa --amend -m {n}",
]
WHO = "export GIT_{0}_NAME=a GIT_{0}_EMAIL=a@a\n"


def script(rng):
    lines = [WHO.format("AUTHOR"), WHO.format("COMMITTER")]
    for _ in range(rng.randint(1, 3)):
        file, other = rng.sample(FILES, 2)
        step = rng.choice(GIT_STEPS if rng.random() < 0.35 else STEPS)
        n = rng.randrange(10**6)
        lines.append(step.format(file=file, other=other, folder=rng.choice(FOLDERS), n=n))
    return "\n".join(lines)


def folders(root):
    """Each one's mode, but for those that a tool can make again."""
    found = (path for path in root.rglob("*") if path.is_dir() and not path.is_symlink())
    return {p: p.stat().st_mode for p in found if not {".git", "node_modules"} & set(p.parts)}


def refs(folder):
    shown = sh(folder, "git for-each-ref refs/heads refs/tags --format='%(refname) %(objectname)'")
    return dict(line.split() for line in shown.splitlines())


def history(folder):
    return (
        sh(folder, "git symbolic-ref HEAD"),
        refs(folder),
        sh(folder, "git stash list --format=%H"),
    )


def check_history(folder, then):
    head, known, stashes = history(folder)
    assert head == then[0] and set(then[2].split()) <= set(stashes.split())
    for name, commit in then[1].items():
        sh(folder, f"git merge-base --is-ancestor {commit} {known[name]}")
    sh(folder, "git fsck --no-dangling --no-reflogs")


class Run:
    def __init__(self, orq, model, seed):
        self.orq, self.model, self.seed, self.rng = orq, model, seed, random.Random(seed)
        sh(orq.project, START)
        if self.rng.random() < 0.5:
            sh(orq.project, "git gc -q")
        if self.rng.random() < 0.05:
            sh(orq.project, f"echo {seed} > data/huge; truncate -s {MAX_FILE_BYTES + 1} data/huge")
        self.expected, self.untouched = files(orq.project), [f"theirs{n}" for n in range(8)]
        self.histories = {f: history(orq.project / f) for f in (".", "vendor/lib")}
        self.folders, self.story = folders(orq.project), []
        # One run in four has none, where a command can also destroy what the sandbox guards.
        self.sandbox = {} if seed % 4 else {"sandbox": "off"}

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
            file.write_text(f"{script(rng)}\n{wait}")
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
        if "node_modules/x/index.js" in wrong:
            assert "node_modules/" in told and "node_modules/" in said, self.story
            wrong.remove("node_modules/x/index.js")
        if "written in place" in told:  # the huge file, under whichever name it had by then
            assert "written in place" in said, self.story
            wrong -= {left["path"] for left in done["left"]}
        assert not wrong, (self.seed, self.story, done)
        assert self.folders.items() <= folders(orq.project).items(), (self.story, done)
        for folder, then in self.histories.items():
            check_history(orq.project / folder, then)


@pytest.mark.parametrize("first", range(FIRST, FIRST + RUNS, RUNS_PER_DAEMON))
def test_undo_brings_back_every_byte_and_commit_and_spares_the_others(mortal, model, first):
    for seed in range(first, min(first + RUNS_PER_DAEMON, FIRST + RUNS)):
        orq = mortal.other(f"run{seed}")
        run = Run(orq, model, seed)
        try:
            run.check(run.play())
        except Exception as error:
            error.add_note(f"Run {seed}: {run.story}")
            raise
        shutil.rmtree(orq.project)
