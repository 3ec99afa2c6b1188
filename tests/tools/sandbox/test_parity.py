"""Everyday commands give the same status and files in orq as in the user's shell.

Each toolchain's lines run twice at one path, on equal copies of a project and a lived-in home
folder. What they fetch comes from local sources, or from a cache that the user has filled.
"""

import hashlib
import os
import pwd
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from commands import Shop
from harness import TOOLS, needs

GO, PYTHON, NODE = (
    TOOLS / "toolchains" / p for p in ("go/bin", "python/bin", "node/node_modules/.bin")
)
# Their bytes hold times or random names, so only their presence is compared.
BUILT = re.compile(r"(^|/)(\.git|\.venv|node_modules|target|build|__pycache__|\.pytest_cache)(?=/)")
LIVED_IN = {
    "~/.bashrc": "export GITHUB_TOKEN=made-up-0001",
    "~/.gitconfig": "[user]\nname = Ada\nemail = ada@example.test\n[alias]\nci = commit -q",
    "~/.config/git/ignore": "*.swp",
    "~/.npmrc": "save-exact=true\noffline=true\n//registry.example/:_authToken=made-up-0002",
    "~/.config/pip/pip.conf": "[global]\nno-index = true\ndisable-pip-version-check = true",
    "~/.config/uv/uv.toml": "offline = true",
    "~/.cargo/config.toml": '[alias]\nt = "test -q --lib"\n[net]\noffline = true',
    "~/.ssh/id_ed25519": "made-up-0003",
    ".env": "PORT=3000\nAPI_TOKEN=made-up-0004",
    ".gitignore": ".env\n.venv\nnode_modules\ntarget\nbuild\n__pycache__",
}
PACKAGE = {
    "package.json": '{"name": "a", "version": "1.0.0", "scripts": {"test": "node t.js"}}',
    "t.js": "process.exit(require('dep') === 42 ? 0 : 1)",
    "dep/package.json": '{"name": "dep", "version": "1.0.0", "scripts": {"install": "exit 1"}}',
    "dep/index.js": "module.exports = 42",
    ".npmrc": "ignore-scripts=true",
}
PROJECT = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = []\n'
WHEEL = "dep-1-py3-none-any.whl"
C = {"a.c": "int main(void) { return 0; }"}

# The programs, the files, what the user did earlier, and the lines. A `!` line fails in both.
TOOLCHAINS = {
    "git": (
        ["git"],
        {"pkg/.npmrc": "ignore-scripts=true", ".env.development": "KEY=made-up-0005"},
        "git switch -qc other; echo B=1 >> .env.development; git ci -am b; git switch -q main",
        [
            "touch x.swp b && git add -A && git ci -m b",
            "git mv pkg core && git add -A && git commit -qm moved",
            "git switch other",
            "git switch - && git merge -q --no-edit other",
            "echo c >> a.txt && git stash -q && git stash pop",
            "git reset -q --hard HEAD~ && git tag -a v1 -m one",
            "git rebase -q other",
            "git clone -q . build/copy",
            "rm -rf build",
            "git clean -fdxq",
            "! git switch absent",
        ],
    ),
    "coreutils": (
        ["tar", "gzip"],
        {"infra/terraform.tfstate": '{"password": "made-up-0006"}', "infra/main.tf": "a"},
        "git rm -q --cached infra/terraform.tfstate",
        [
            "cp -r infra prod",
            "mv prod/terraform.tfstate prod/old.tfstate",
            "mkdir stage && tar c infra | tar x -C stage",
            "rm -r prod stage",
            ". ./.env && echo $PORT > port",
            "sed -i s/a/b/ a.txt && gzip -n a.txt",
            "mv .env .env.bak",
        ],
    ),
    "pip": (
        [PYTHON / "pip"],
        {"test_a.py": "def test_a(tmp_path): (tmp_path / 'a').touch()"},
        "",
        [
            "python -m venv --without-pip .venv",
            f"pip --python .venv/bin/python install -q {WHEEL}",
            ".venv/bin/python -c 'import dep'",
            "pytest -q",
            "! python -c 'import absent'",
        ],
    ),
    "uv": (
        [PYTHON / "uv"],
        {"pyproject.toml": PROJECT},
        f"uv venv -q ~/old && uv pip install -q -p ~/old {WHEEL}",
        [
            "uv sync -q",
            f"uv add -q ./{WHEEL}",
            "uv run python -c 'import dep'",
            "uv lock --check",
            "uv remove -q dep",
        ],
    ),
    "poetry": (
        [PYTHON / "poetry"],
        {"pyproject.toml": PROJECT + "[tool.poetry]\npackage-mode = false"},
        "mkdir -p ~/.config/pypoetry; echo 'virtualenvs.options.no-pip = true' > "
        "~/.config/pypoetry/config.toml",
        [
            "poetry run python -c 'import sys; print(sys.prefix)' > prefix",
            f"poetry add -q ./{WHEEL}",
            "poetry run python -c 'import dep'",
        ],
    ),
    "pre-commit": (
        [PYTHON / "pre-commit"],
        {
            ".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{id: a, name: a, "
            "language: system, entry: 'grep -qv bad', files: txt$}]}]"
        },
        "pre-commit install",
        [
            "echo b > b.txt; git add b.txt; echo unstaged >> a.txt; git ci -m b",
            "! echo bad > c.txt; git add c.txt; git ci -m c",
        ],
    ),
    "npm": (
        ["npm"],
        PACKAGE,
        "npm pack --silent ./dep && npm cache add dep-1.0.0.tgz",
        [
            "npm install ./dep-1.0.0.tgz",
            "npm test",
            "rm dep-1.0.0.tgz && npm ci",  # from the cache
            "npm config get save-exact > setting",
            "node -e 'console.log(process.env.NO_COLOR, process.env.TERM)' > colour",
        ],
    ),
    "pnpm": (
        [NODE / "pnpm"],
        PACKAGE,
        "pnpm add --offline --ignore-scripts ./dep",
        [
            "tar czf b.tgz --mtime=@0 dep; pnpm add --offline --ignore-scripts b@file:b.tgz",
            "pnpm remove b",
            "pnpm store path > store",
        ],
    ),
    "yarn": (
        [NODE / "yarn"],
        PACKAGE,
        "",
        ["yarn add --offline --ignore-scripts file:./dep", "yarn -s test"],
    ),
    "cargo": (
        ["cargo"],
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[dependencies]',
            "src/lib.rs": "#[test] fn works() {}",
            "~/code/dep/Cargo.toml": '[package]\nname = "dep"\nversion = "0.1.0"',
            "~/code/dep/src/lib.rs": "",
        },
        "(cd ~/code/dep; git init -q; git add .; git ci -m a); "
        'echo "dep = { git = \\"file://$HOME/code/dep\\" }" >> Cargo.toml; '
        "CARGO_NET_OFFLINE=false cargo fetch -q",
        ["cargo t", "cargo tree > tree", "cargo clean", "! echo oops >> src/lib.rs; cargo check"],
    ),
    "go": (
        [GO / "go"],
        {"go.mod": "module a\n\ngo 1.20", "a.go": 'package a\nimport _ "example.test/dep"'},
        "go env -w GOSUMDB=off GOFLAGS=-modcacherw GOPROXY=file://$PWD/proxy",
        [
            "go get example.test/dep@v1.0.0",
            "rm -r proxy && go build ./...",
            "go mod tidy",
            "gofmt -w a.go",
            "go env GOMODCACHE GOFLAGS > settings",
        ],
    ),
    "jvm": (
        ["javac", "mvn"],
        {
            "A.java": "class A { public static void main(String[] a) {} }",
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent><groupId>b</groupId>"
            "<artifactId>b</artifactId><version>1</version></parent><artifactId>a</artifactId>"
            "</project>",
            "~/.m2/repository/b/b/1/b-1.pom": "<project><modelVersion>4.0.0</modelVersion>"
            "<groupId>b</groupId><artifactId>b</artifactId><version>1</version>"
            "<packaging>pom</packaging></project>",
            "~/.m2/settings.xml": "<settings><offline>true</offline><servers><server><id>a</id>"
            "<password>made-up-0007</password></server></servers></settings>",
        },
        "",
        ["javac -d build A.java", "java -cp build A", "mvn -q -Duser.home=$HOME validate"],
    ),
    "make": (
        ["make", "gcc"],
        C | {"Makefile": "include .env\na: a.c\nport:\n\techo $(PORT) > $@\nclean:\n\trm a"},
        "",
        ["make a && ./a", "make port", "make clean", "! make absent"],
    ),
    "cmake": (
        ["cmake", "make"],
        {"CMakeLists.txt": "project(a NONE)\nenable_testing()\nadd_test(a true)"},
        "",
        ["cmake -B build", "cmake --build build", "ctest --test-dir build"],
    ),
}


def furnish(shop, files):
    for name, text in files.items():
        path = shop.home / name[2:] if name.startswith("~/") else shop.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    module = "proxy/example.test/dep/@v/v1.0.0"
    archives = {
        WHEEL: {
            "dep.py": "",
            "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
            "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "dep-1.dist-info/RECORD": "dep.py,,\n",
        },
        f"{module}.zip": {"example.test/dep@v1.0.0/dep.go": "package dep\n"},
    }
    for name, members in archives.items():
        (shop.project / name).parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(shop.project / name, "w") as archive:
            for member, text in members.items():
                archive.writestr(member, text)
    (shop.project / f"{module}.mod").write_text("module example.test/dep\n")
    (shop.project / f"{module}.info").write_text('{"Version": "v1.0.0"}')


def files_in(folder):
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if name.startswith("state/"):
            continue
        if built := BUILT.search(name):
            found[name[: built.end()]] = "built"
        elif path.is_file():
            found[name] = hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mode
    return found


def state_of(shop):
    of_git = shop.host("git status --short --branch; git log --all --format='%T %an %s' | sort")
    return files_in(shop.project), of_git


def test_there_are_enough_commands_and_toolchains():
    assert len(TOOLCHAINS) >= 10 and sum(len(case[3]) for case in TOOLCHAINS.values()) >= 50


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_status_and_files_agree(toolchain, tmp_path):
    programs, files, earlier, lines = TOOLCHAINS[toolchain]
    needs(*programs)
    (root := tmp_path / "machine").mkdir()
    shop = Shop(root)
    folders = [str(program.parent) for program in programs if isinstance(program, Path)]
    shop.env |= {"PATH": os.pathsep.join([*folders, shop.env["PATH"]]), "TERM": "xterm-256color"}
    shop.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
    usual = f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup"
    shop.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", usual)
    shop.env["YARN_CACHE_FOLDER"] = f"{shop.home}/yarn"  # root's is outside its home
    furnish(shop, LIVED_IN | files)
    shop.host(f"set -e; git add -A; git ci -m files; {earlier}")
    shop.host(f"cp -a {root} {tmp_path}/copy")

    expected = []
    for line in lines:
        argv = ["bash", "-c", line.removeprefix("! ")]
        done = subprocess.run(argv, cwd=shop.project, env=shop.env, input=b"", capture_output=True)
        assert bool(done.returncode) == line.startswith("! "), (line, done.stdout, done.stderr)
        expected.append((done.returncode, *state_of(shop)))

    root.rename(tmp_path / "used")
    (tmp_path / "copy").rename(root)
    home = files_in(shop.home)
    for line, in_the_shell in zip(lines, expected, strict=True):
        outcome = shop.run(line.removeprefix("! "), agent="s-Ana")
        assert (outcome.exit, *state_of(shop)) == in_the_shell, (line, outcome.text)
        assert outcome.error == bool(outcome.exit) and "made-up" not in outcome.text, outcome.text
    assert files_in(shop.home) == home
