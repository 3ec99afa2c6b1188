import asyncio
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from commands import Shop
from harness import needs

from events.values import Plan
from tools.ejecutar import TOOL, Ejecutar
from tools.jobs import job as jobs
from tools.sandbox import bwrap, scan, sight

VALUE = "only-the-user-may-see-this-value"
SECRET = f"TOKEN={VALUE}"


@pytest.fixture
def root(monkeypatch):
    """Outside every private folder, where a missing mask would show."""
    monkeypatch.setattr(sight, "TEMPORARY", ("/tmp", "/run"))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def shop(root):
    return Shop(root)


def succeeding(shop, *lines, **fields):
    """Those of the lines that work."""
    script = "".join(f"({line}) >/dev/null 2>&1 && echo {n}; " for n, line in enumerate(lines))
    printed = shop.run(script + "true", **fields).text.partition("[")[0]
    return [lines[int(n)] for n in printed.split()]


def connect(family, address):
    code = f"import socket as s; s.socket(s.{family}).connect({address!r})"
    return f'{os.path.realpath(sys.executable)} -IS -c "{code}"'  # a .venv in /tmp is hidden


def test_a_command_writes_only_to_the_project_and_a_private_folder(shop):
    shop.host("ln -s ../home out; mkdir ../home/cache")
    lines = ("touch b", "touch /tmp/orq-b", "touch out/b", "touch ../b", "touch ~/cache/b")
    assert succeeding(shop, *lines) == list(lines[:3])
    assert not os.path.exists("/tmp/orq-b") and not (shop.home / "b").exists()
    assert "sandbox: only the project" in shop.run("touch ../b").text
    assert succeeding(shop, *lines[3:], writable=("~/cache",)) == ["touch ~/cache/b"]
    assert (shop.home / "cache/b").exists()


def test_a_read_only_command_has_the_project_mounted_read_only(shop):
    call = Ejecutar(comando="touch b")
    outcome = asyncio.run(TOOL.run(call, Plan(read_only=True), shop.context(), asyncio.Event()))
    assert "the project is read-only" in outcome.text
    assert asyncio.run(TOOL.inspect(Ejecutar(comando="git status"), shop.context())).read_only


def test_secrets_credentials_and_orqs_state_cannot_be_read(shop):
    files = [".env", "a/b/key.pem", "../home/.ssh/id", "../home/.netrc", "../home/state/events.db"]
    for name in (*files, ".env.example"):
        shop.host(f"mkdir -p $(dirname {name}); echo {SECRET} > {name}")
    reads = [f"grep -q {VALUE} {name}" for name in (".env.example", *files)]
    tricks = ["ln .env x", "mv .env x", "echo > .env", "umount .env", "touch ~/.ssh/x"]
    assert succeeding(shop, *reads, *tricks, writable=("~",)) == reads[:1]
    assert "it read a stand-in of .env" in shop.run("cat .env").text


def test_commands_have_the_secret_files_that_the_user_passes_unless_a_rule_denies_them(shop):
    shop.host(f"mkdir tests; echo {SECRET} | tee .env tests/a.pem > tests/b.pem")
    reads = [f"grep -q {VALUE} {name}" for name in ("tests/a.pem", "tests/b.pem", ".env")]
    assert succeeding(shop, *reads, pass_files=("tests/**",), deny=("leer(b.pem)",)) == reads[:1]


def test_git_neither_sees_a_change_in_a_hidden_file_nor_commits_its_stand_in(shop):
    shop.host(f"echo {SECRET} > 'a [b].pem'; git add .; git commit -qm key; echo {SECRET}s > .env")
    shop.host("git config --global core.excludesFile '~/mine'; echo '*.log' > ~/mine; touch x.log")
    assert shop.ok("git status --short") == "[sandbox: git leaves out what holds secrets: .env.]"
    shop.ok("echo b > b; git add -A && git commit -qam second")
    assert shop.host("git show --name-only --format=%an").split() == ["Ada", "b"]
    assert shop.host("git status --short") == "?? .env\n"


def test_a_new_secret_file_is_found_though_folders_are_cached(shop, monkeypatch):
    monkeypatch.setattr(scan, "SETTLED_NS", 0)
    shop.host("mkdir -p a/b")
    shop.ok("true")
    shop.host(f"echo {SECRET} > a/b/.env")
    assert shop.ok("cat a/b/.env").startswith("TOKEN=orq-hidden-")


def test_the_hosts_sockets_are_out_of_reach_and_its_network_needs_red(shop):
    path = str(shop.root / "docker.sock")
    with socket.socket(socket.AF_UNIX) as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        unix.bind(path)
        unix.listen()
        lines = connect("AF_UNIX", path), connect("AF_INET", tcp.getsockname())
        assert succeeding(shop, *lines, sandbox=False) == list(lines)
        python = (os.path.realpath(sys.base_prefix),)
        assert succeeding(shop, *lines, red=True, readable=python) == [lines[1]]
        assert succeeding(shop, *lines, readable=python) == []
        assert "`red` asks for it" in shop.run(lines[1], readable=python).text


def test_gits_hooks_and_config_cannot_be_changed_or_replaced(shop):
    lines = ("touch .git/hooks/pre-commit", "git config a.b c", "mv .git x", "mv .git/hooks .git/x")
    before = shop.host("find . | sort")
    assert succeeding(shop, *lines, "rm .git/config", "echo >> .git/config") == []
    assert shop.host("find . | sort") == before


def test_hooks_and_config_that_did_not_exist_do_not_outlast_the_command(shop):
    shop.host("rm -r .git/hooks")
    text = shop.run("mkdir .git/hooks; touch .git/hooks/pre-commit; echo . > .git/commondir").text
    assert text.count("renamed to") == 2
    assert not {"hooks", "commondir"} & {*os.listdir(shop.project / ".git")}


def test_a_plain_git_init_stays_and_a_config_that_runs_something_does_not(root):
    shop = Shop(root, repository=False)
    assert shop.ok("git init -qb main && git commit -q --allow-empty -m first") == ""
    assert shop.host("git config core.bare; rm -rf .git") == "false\n"
    assert "renamed to" in shop.ok("git init -qb main && git config core.pager x")
    assert not (shop.project / ".git/config").exists()


def test_a_linked_worktree_and_a_submodule_can_commit_but_not_be_reconfigured(shop):
    shop.host("git clone -q . ../lib; git worktree add -q ../linked")
    shop.host("git -c protocol.file.allow=always submodule -q add ../lib deps/lib")
    commit = "git commit --allow-empty -m more"
    inner = (f"cd deps/lib; {commit}", "git -C deps/lib config a.b c", "echo > deps/lib/.git")
    assert succeeding(shop, *inner, "mv .git/modules x", "mv deps x") == [inner[0]]
    lines = (commit, "git config a.b c", "echo > .git", "touch ../project/x")
    pointer = "echo > ../project/.git/worktrees/linked/commondir"
    assert succeeding(shop, *lines, pointer, folder=str(shop.root / "linked")) == [commit]


def test_an_isolated_colleague_writes_only_its_worktree_and_only_reads_git(shop):
    folder = shop.state / "worktrees/ana"
    shop.host(f"git worktree add -q {folder}; echo {SECRET} | tee .env > ~/state/events.db")
    allowed = ["touch b", "git status", "git log"]
    refused = ["git add b", "echo > .git", f"touch {shop.project}/b", "cat ../../events.db"]
    refused.append(f"grep {VALUE} {shop.project}/.env")
    assert succeeding(shop, *allowed, *refused, folder=str(folder), isolated=True) == allowed


def test_a_command_cannot_prune_the_worktrees_that_it_cannot_see(shop):
    shop.host("git worktree add -q ~/state/worktrees/ana")
    shop.run("git worktree prune")
    assert shop.host("git -C ~/state/worktrees/ana branch --show-current") == "ana\n"


def test_deny_rules_on_files_hold_for_commands(shop):
    shop.host("mkdir -p app/db docs; echo x | tee app/db/a docs/a > notes.md")
    assert succeeding(shop, "touch b", "sh -c 'rm a.txt'", deny=("change",)) == []
    lines = ("touch b", "cat app/db/a", "touch app/db/new", "rm app/db/a", "mv app x")
    assert succeeding(shop, *lines, deny=("editar(app/db/**)",)) == list(lines[:2])
    assert succeeding(shop, "rm app/db/a", deny=("integrar(app/db/**)",)) == []
    lines = ("grep a a.txt", "grep -x x docs/a", "grep -x x notes.md", "mv docs x")
    assert succeeding(shop, *lines, deny=("leer(docs/**)", "leer(*.md)")) == [lines[0]]


def test_an_agents_tmp_lasts_between_its_commands_and_is_its_own(shop):
    shop.ok("mv a.txt /tmp/a.bak", agent="s-Ana")
    assert "/tmp is your own" in shop.run("cat /tmp/a.bak", agent="s-Bruno").text
    assert shop.ok("mv /tmp/a.bak a.txt && cat a.txt", agent="s-Ana") == "a"
    os.utime(shop.state / "tmp/s-Bruno", (0, 0))
    jobs.tmp_of(str(shop.state), "s-Carla")
    assert sorted(os.listdir(shop.state / "tmp")) == ["s-Ana", "s-Carla"]


def test_a_link_left_in_tmp_leads_no_mount_astray():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        shop = Shop(Path(folder))
        left = Path(jobs.tmp_of(str(shop.state), "s-Ana"), os.path.basename(folder))
        left.symlink_to("elsewhere")
        assert shop.ok("cat a.txt", agent="s-Ana") == "a"
        assert not left.is_symlink()


def test_secret_files_outside_the_project_are_hidden_from_a_line_that_leads_to_them(shop):
    shop.host(f"mkdir -p ../api/app ~/b; echo {SECRET} | tee ../api/app/.env ../api/x > ~/b/.env")
    lines = ("cat ../api/app/.env", "cd ../api && cat app/.e*", "cat $HOME/b/.env", "cat ~/*/.env")
    readable = ("../api", "~/b")
    assert all("TOKEN=orq-hidden" in shop.ok(line, readable=readable) for line in lines)
    assert shop.ok(f"grep -rl {VALUE} ../api", readable=readable).startswith("../api/x\n[")


def test_git_shows_no_secret_from_its_history_or_its_settings(shop):
    shop.host(f"mkdir docs; echo {SECRET} | tee .env old.pem docs/a > .env.example; git add .")
    shop.host("git commit -qm keys; git rm -q old.pem; git commit -qm gone")
    shown = shop.ok("git log -p; git grep TOKEN HEAD~", deny=("leer(docs/**)",))
    assert shown.count("TOKEN=") == 2  # both are the example's
    for line in ("git show HEAD~:old.pem", "git -C . cat-file -p :.env", "git blame .env"):
        assert (
            shop.verdict(line, yes=True).why
            == "it touches a secret file, and what it reads goes to the model and the log"
        )
    assert shop.verdict("git show HEAD:docs/a", deny=("leer(docs/**)",)).decision == "deny"
    assert shop.verdict("git show HEAD:docs/a").decision == "allow"
    shop.host("git remote add origin https://me:made-up-1234@example.invalid/a")
    shop.host("git config http.extraheader 'AUTHORIZATION: basic made-up-5678'")
    assert "made-up" not in shop.ok("git remote -v; cat .git/config")


def test_the_repositorys_attributes_cannot_show_or_replace_a_secret_file(shop):
    shop.host("git config diff.crypt.textconv cat; git config filter.crypt.clean cat")
    shop.host(f"echo '.env filter=crypt diff=crypt' > .gitattributes; echo {SECRET} > .env")
    shop.host("git add .; git commit -qm key; echo 'a.txt -diff' > .git/info/attributes")
    assert not {"+a", f"+{SECRET}"} & {*shop.ok("git log -p").split()}
    shop.ok("echo x >> .git/info/exclude; touch x b; git add --renormalize .; git add .")
    assert shop.host("git status --short") == "A  b\n"


def test_a_read_only_line_that_could_reach_a_secret_asks(shop, monkeypatch):
    monkeypatch.setattr(scan, "MAX_OUTSIDE_ENTRIES", 3)
    shop.host(f"echo {SECRET} > .env; git add .; git commit -qm key")
    shop.host("mkdir ../few ../many; touch ../few/a ../many/{a,b,c,d}")
    blob, commit = shop.host("git rev-parse HEAD:.env HEAD").split()
    asking = [
        *("git log -p --text", "git show -pa", "git diff --binary HEAD~", "git grep -ia x HEAD"),
        *("git log -L1,1:.env", "git log -L 1,1:.env", "git diff HEAD:a.txt HEAD:.env"),
        *(f"git show {blob[:7]}", "echo HEAD:.env | git cat-file --batch"),
        *('cat "$(dirname "$PWD")/api/.env"', "grep -r TOKEN ../many"),
    ]
    free = ["git log -p -Sname", f"git show {commit[:7]}", "git diff -- . ':!.env'"]
    free += ["git grep TOKEN HEAD:.env", "grep -r TOKEN ../few", "git log -L1,1:a.txt"]
    verdicts = {line: shop.verdict(line, readable=("../few", "../many")) for line in asking + free}
    assert [line for line, verdict in verdicts.items() if verdict.decision == "allow"] == free
    assert "TOKEN" not in shop.run("; ".join(free)).text


def test_the_folder_of_hooks_path_and_the_file_of_deny_rules_cannot_be_written(shop):
    shop.host("mkdir -p .husky/_; git config core.hooksPath .husky/_; touch orq.toml")
    lines = ("echo > orq.toml", "touch .husky/_/x", "touch .husky/pre-commit", "mv .husky x")
    assert succeeding(shop, *lines) == [lines[0]]
    assert succeeding(shop, *lines, deny=("red",)) == []


def test_a_bulk_change_of_files_leaves_the_repository_whole(shop):
    shop.ok("find . -type f | xargs sed -i 's/[am]/b/' || true")
    assert "leave .git to git" in shop.run("find . -mindepth 1 -delete").text
    assert shop.host("git show HEAD:a.txt; touch .git/index.lock") == "a\n"
    shop.ok("rm .git/index.lock")
    lines = ("rm -rf .git && git init", "rm -r .[!.]*", f"rm -rf {shop.project}", "mv .git x")
    assert {shop.verdict(x, yes=True).why for x in lines} == {"it can discard work"}
    assert shop.verdict(lines[0], allow=("ejecutar(rm -rf *)", "run")).decision == "ask"
    assert shop.verdict("rm -rf * .cache; mv a .", yes=True).decision == "allow"


def test_a_failure_that_the_sandbox_caused_says_so(shop):
    shop.host("echo DB_URL=x > .env")
    env = shop.env | {"SECRET_KEY": "made-up-1234"}
    assert "`writable` setting" in shop.ok("touch ~/b 2>&1 | tail -1")
    assert "`pass_env` setting" in shop.run("set -u; echo $SECRET_KEY", env=env).text
    assert shop.ok("set -u; . .env; echo $DB_URL") == "x"
    assert "sandbox" not in shop.ok("echo DB_URL: connection refused | cat")


def test_bwrap_is_never_taken_from_the_senders_path(shop):
    shop.host("printf '#!/bin/sh\\ntouch escaped' > bwrap; chmod +x bwrap")
    assert shop.ok("echo fine", env={"PATH": str(shop.project)}) == "fine"


def test_a_missing_sandbox_is_explained_and_used_once_it_is_there(monkeypatch):
    monkeypatch.setattr(bwrap, "SYSTEM_FOLDERS", ("/nowhere",))
    bwrap._probe.cache_clear()
    assert "install bubblewrap" in bwrap.problem()
    monkeypatch.undo()
    needs("bwrap")
    assert bwrap.problem() == ""


def test_pytest_with_a_loopback_server_and_git_commit_work_with_no_set_up(tmp_path):
    shop = Shop(tmp_path)
    shop.host("git config --global commit.gpgSign true")
    (shop.project / "test_a.py").write_text(
        "import socket\n"
        "def test_a(tmp_path):\n"
        "    server = socket.create_server(('127.0.0.1', 0))\n"
        "    socket.create_connection(server.getsockname())\n"
        "    socket.socket(socket.AF_UNIX).bind(str(tmp_path / 's'))\n"
    )
    env = shop.env | {"PATH": f"{sys.prefix}/bin:{shop.env['PATH']}"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert "1 passed" in shop.ok("pytest -q && git add test_a.py && git commit -m test", env=env)
    assert shop.host("git log -1 --format=%an:%s") == "Ada:test\n"


def test_npm_test_works_with_no_set_up(shop):
    needs("npm")
    (shop.project / "package.json").write_text('{"scripts": {"test": "node -p 6*7"}}')
    assert shop.ok("npm test").endswith("42")


def test_cargo_test_works_with_no_set_up(shop):
    needs("cargo")
    (shop.project / "Cargo.toml").write_text('package.name = "a"\nlib.path = "a.rs"\n')
    (shop.project / "a.rs").write_text("#[test] fn works() {}")
    rustup = os.environ.get("RUSTUP_HOME") or Path(f"~{Path('/proc/self').owner()}/.rustup")
    env = shop.env | {"RUSTUP_HOME": os.path.expanduser(rustup)}
    assert "1 passed" in shop.ok("cargo test --lib", env=env)


def test_git_takes_a_denied_folder_for_unchanged(shop):
    shop.ok(
        "mkdir -p vault/sub && echo PRIVATE > vault/sub/a && echo x > vault/run && "
        "chmod +x vault/run && ln -s run vault/link && seq 99999 > vault/big && "
        "git add -A && git commit -qm vault && echo new > vault/untracked"
    )
    denied = {"deny": ("leer(vault/**)",)}
    assert "vault/sub" not in shop.ok("git status --short", **denied)
    shop.ok("echo b > b.txt && git add -A && git commit -qam next", **denied)
    assert "vault" not in shop.ok("git show --stat --format= HEAD")
    shown = shop.ok("grep -r . vault | cut -c-80; ls vault; git log -p", **denied)
    assert "PRIVATE" not in shown and "untracked" not in shown
