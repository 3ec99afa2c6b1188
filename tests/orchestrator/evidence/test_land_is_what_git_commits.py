"""A landed branch holds the agent's change and nothing else, whatever the repository uses.

The judge is git: a clean twin of the repository gets the agent's commands alone, and commits them.
`LAND_SEEDS=200` tries more repositories.
"""

import os
import random
import shlex
import shutil
import subprocess
from itertools import pairwise

import pytest
from folders import files
from harness import call, needs

SEEDS = int(os.environ.get("LAND_SEEDS", "8"))
BODY = "".join(f"line {number}\n" for number in range(1, 31))
ODD_NAMES = (
    *("with space.txt", "naïve/日本.txt", "-dash", ":colon", "star*[x]", 'q"uote', "tab\there"),
    *("new\nline", "back\\slash", "raw\udcff.txt", "#hash", "!bang", "trailing "),
)
FEATURES = (
    *("links", "ignore", "autocrlf", "eol", "committed-crlf", "ident", "encoding", "lfs"),
    *("filter", "sparse", "submodule", "odd", "no-filemode", "split-index", "detached"),
)


def word(path):
    """For a shell, in ASCII."""
    escaped = "".join(f"\\{byte:03o}" for byte in os.fsencode(f"./{path}"))
    return f"\"$(printf '{escaped}')\""


class Repository:
    def __init__(self, orq, chance, features):
        self.orq, self.chance, self.features = orq, chance, features
        self.texts = ["a.txt", "b.txt", "src/c.txt", "src/deep/d.txt", "run.sh"]
        self.special = ["printf '\\0more' >> blob.bin"]  # commands that a feature brings
        self.attributes, self.made = [], 0
        orq.write("blob.bin", b"\0\1\2")
        for feature in features:
            getattr(self, feature.replace("-", "_"))()
        for path in self.texts:
            orq.write(path, f"{BODY}{path!a}\n")
        (orq.project / "run.sh").chmod(0o755)
        orq.write(".gitattributes", "".join(f"{line}\n" for line in self.attributes))
        orq.commit()
        self.settle()

    def settle(self):
        git = self.orq.git
        if "committed-crlf" in self.features:
            id = git("hash-object", "-w", "--no-filters", "old.dos").strip()
            git("update-index", "--cacheinfo", f"100644,{id},old.dos")
            git("commit", "-qm", "As it is", "--allow-empty")
        for path in self.texts:  # so that they have the line ends of a checkout
            (self.orq.project / path).unlink()
        git("checkout", "-q", "--", ".")
        if "sparse" in self.features:
            git("sparse-checkout", "set", "--no-cone", "/*", "!/far/")
        if "detached" in self.features:
            git("switch", "-q", "--detach")

    def links(self):
        (self.orq.project / "link").symlink_to("a.txt")
        (self.orq.project / "to-src").symlink_to("src")
        self.special += ["ln -sfn b.txt link", "ln -s nowhere dangling"]
        self.special += ["rm to-src; mkdir to-src; echo x > to-src/x"]

    def ignore(self):
        self.orq.write(".gitignore", "*.log\n!keep.log\nout/\n")
        self.orq.write("src/.gitignore", "/local\n")
        self.orq.write(".git/info/exclude", "*.mine\n")
        self.orq.write("tracked.log", "old\n")
        self.orq.git("add", "-f", "tracked.log")
        self.special += ["echo x | tee a.log keep.log src/local local x.mine >> tracked.log"]
        self.special += ["mkdir -p out; echo x > out/x", "echo '*.tmp' >> .gitignore; echo >n.tmp"]

    def autocrlf(self):
        self.orq.git("config", "core.autocrlf", "true")
        self.orq.git("config", "core.safecrlf", "false")
        self.special += ["printf 'a\\r\\nb\\r\\n' > fresh.crlf"]

    def eol(self):
        self.orq.git("config", "core.safecrlf", "false")
        self.attributes += ["*.txt text eol=crlf"]
        self.special += ["echo '*.bat text' >> .gitattributes; printf 'a\\r\\n' > go.bat"]

    def committed_crlf(self):
        self.attributes += ["*.dos text=auto"]
        self.orq.write("old.dos", BODY.replace("\n", "\r\n"))
        self.special += ["printf 'more\\r\\n' >> old.dos"]

    def ident(self):
        self.attributes += ["*.id ident"]
        self.orq.write("v.id", f"$Id$\n{BODY}")
        self.special += ["echo '$Id: abc $' >> v.id"]

    def encoding(self):
        self.attributes += ["*.wide working-tree-encoding=UTF-16LE -text"]
        self.orq.write("w.wide", BODY.encode("utf-16-le"))
        self.special += ["printf 'x\\0\\n\\0' >> w.wide"]

    def lfs(self):
        needs("git-lfs")
        self.orq.git("lfs", "install", "--local", "--skip-repo")
        self.attributes += ["*.big filter=lfs diff=lfs merge=lfs -text"]
        self.orq.write("old.big", b"\0" * 5000)
        self.special += ["echo more >> old.big", "seq 2000 > new.big"]

    def filter(self):
        for way in ("clean", "smudge"):
            self.orq.git("config", f"filter.hide.{way}", "tr a-zA-Z n-za-mN-ZA-M")
        self.attributes += ["*.hidden filter=hide"]
        self.orq.write("kept.hidden", "plain\n")
        self.orq.write("old.hidden", "plain too\n")
        self.special += ["rm old.hidden"]

    def sparse(self):
        self.orq.write("far/away.txt", "far\n")

    def submodule(self):
        inner = self.orq.other()
        inner.write("inner.txt", BODY)
        inner.commit()
        add = ("-c", "protocol.file.allow=always", "submodule", "add", "-q")
        self.orq.git(*add, str(inner.project), "vendor")
        self.special += ["echo more >> vendor/inner.txt"]

    def odd(self):
        self.texts += self.chance.sample(ODD_NAMES, 5)

    def no_filemode(self):
        self.orq.git("config", "core.fileMode", "false")

    def split_index(self):
        self.orq.git("config", "core.splitIndex", "true")

    def detached(self):
        pass

    def users_commands(self):
        """The user has the top of each file that both edit. The agent moves none of those."""
        shared = self.chance.sample(self.texts, 2)
        self.shared, self.texts = shared, [path for path in self.texts if path not in shared]
        return [
            *(f"sed -i 's/^line 2\\b/MINE/' {word(path)}" for path in shared),
            f"git --literal-pathspecs add {word(shared[0])}",
            f"chmod u+x {word(shared[1])}",
            "echo MINE > untracked.txt; echo MINE > staged.txt; git add staged.txt",
        ]

    def agents_command(self):
        chance, self.made = self.chance, self.made + 1
        if self.special and chance.random() < 0.55:
            return self.special.pop(chance.randrange(len(self.special)))
        kind = chance.choice(("edit", "edit", "new", "mode", "move", "remove", "fold", "link"))
        if kind == "edit" or not self.texts:
            path, line = chance.choice(self.shared + self.texts), chance.randrange(10, 30)
            return f"sed -i 's/^line {line}\\b/& by {self.made}/' {word(path)}"
        path, new = chance.choice(self.texts), f"made/{self.made}{chance.choice(ODD_NAMES)}"
        if kind == "mode":
            return f"chmod {chance.choice('+-')}x {word(path)}"
        folder = f"mkdir -p {word(os.path.dirname(new))}"
        if kind == "new":
            self.texts.append(new)
            return f"{folder}; seq -f 'line %g' {30 + self.made} > {word(new)}"
        self.texts.remove(path)
        if kind == "move":
            self.texts.append(new)
            return f"{folder}; mv {word(path)} {word(new)}"
        then = {"fold": "; mkdir {0}; echo x > {0}/x", "link": "; ln -s elsewhere {0}"}
        return f"rm {word(path)}" + then.get(kind, "").format(word(path))


def shell(orq, folder, line):
    done = subprocess.run(["bash", "-ec", line], cwd=folder, env=orq.env, capture_output=True)
    assert done.returncode == 0, (line, done.stderr)
    return done.stdout.decode(errors="replace")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_landed_branch_is_what_git_commits_of_the_agents_work_alone(orq, tmp_path, seed):
    chance = random.Random(seed)
    features = [f for n, f in enumerate(FEATURES) if n % 8 == seed % 8 or chance.random() < 0.4]
    repository, twin = Repository(orq, chance, features), tmp_path / "twin"
    shutil.copytree(orq.project, twin, symlinks=True)
    shell(orq, orq.project, "; ".join(repository.users_commands()))
    is_apart, trees = seed % 3 == 2, [shell(orq, twin, "git rev-parse HEAD^{tree}")]
    for number in range(chance.randint(1, 3)):
        lines = [repository.agents_command() for _ in range(chance.randint(3, 6))]
        calls = [call("ejecutar", comando=f"bash -ec {shlex.quote(line)}") for line in lines]
        orq.model.on(f"Task {number}", *calls, "done")
        orq.start()
        sent = {"text": f"Task {number}", "agent": "Ana", "worktree": is_apart and not number}
        done = orq.wait(orq.post("/requests", {"yes": True}, **sent))
        assert [command["exit"] for command in done["commands"]] == [0] * len(lines), done
        trees.append(shell(orq, twin, "; ".join([*lines, "git add -A; git write-tree"])))
    before = files(orq.project), (orq.project / ".git/index").read_bytes(), orq.read(".git/HEAD")

    landed = orq.post("/agents/land", agent="Ana", branch="landed")

    assert not landed["blocked"]
    distinct = [tree for last, tree in pairwise(trees) if tree != last]
    assert landed["made"] == (trees[0] != trees[-1])
    if landed["made"]:
        listing = "git ls-tree -r {}"
        wanted = shell(orq, twin, listing.format(trees[-1]))
        assert shell(orq, orq.project, listing.format("landed")) == wanted, features
        own = orq.git("log", "--reverse", "--format=%T", "HEAD..landed")
        assert own.splitlines(keepends=True) == distinct
        shell(orq, orq.project, "git fsck --full --no-dangling")
    if landed["made"] and "lfs" in features:
        shell(orq, orq.project, "git lfs fsck --objects landed")
    after = files(orq.project), (orq.project / ".git/index").read_bytes(), orq.read(".git/HEAD")
    assert after == before
