import socket
import tempfile
from pathlib import Path

import pytest
from commands import Shop
from harness import needs

from tools.sandbox import sight
from tools.sandbox.home import PrivateHome
from tools.shell.needs import needs_of

# By path from the home folder, what surrounds the made-up secret.
PLACES = {
    ".bashrc": "export GITHUB_TOKEN={}",
    ".zshrc": "export X={}",
    ".profile": "X={}",
    ".bash_history": "curl -u me:{}",
    ".python_history": "{}",
    ".ssh/id_ed25519": "{}",
    ".aws/credentials": "aws_secret_access_key = {}",
    ".config/gh/hosts.yml": "oauth_token: {}",
    ".config/some-app/state": "{}",
    ".docker/config.json": '{{"auth": "{}"}}',
    ".netrc": "machine a login b password {}",
    ".pypirc": "password = {}",
    ".git-credentials": "https://me:{}@git.example",
    "Documents/notes.txt": "{}",
    ".gitconfig": '[user]\nname = Ada\n[include]\npath = .work\n[url "https://me:{}@a.example"]',
    ".work": "[user]\nemail = ada@work.example\n[github]\ntoken = {}",
    ".npmrc": "save-exact=true\n//registry.example/:_authToken={}",
    ".yarnrc.yml": 'npmAuthToken: "{}"',
    ".npm/_logs/debug.log": "{}",
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:{}@pypi.example/simple",
    ".config/pypoetry/auth.toml": 'password = "{}"',
    ".local/share/uv/credentials/credentials.toml": 'password = "{}"',
    ".cargo/config.toml": '[registry]\ntoken = "{}"',
    ".cargo/credentials.toml": 'token = "{}"',
    ".config/go/env": "GOPROXY=https://me:{}@go.example",
    ".m2/settings.xml": "<settings><password>{}</password></settings>",
    ".gradle/gradle.properties": "nexusPassword={}",
    ".nvm/etc/npmrc": "_authToken={}",
    ".cache/huggingface/token": "{}",
    "code/other/config.py": "KEY = '{}'",
    "code/other/.git/config": '[remote "origin"]\nurl = https://me:{}@git.example',
    "../beside/config.py": "KEY = '{}'",
}


@pytest.fixture
def shop(monkeypatch):
    """Outside every folder that commands have their own of."""
    monkeypatch.setattr(sight, "TEMPORARY", ("/tmp", "/run"))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Shop(Path(folder).resolve())


def put(folder, name, text, mode=0o644):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text + "\n")
    (folder / name).chmod(mode)


def test_no_secret_of_the_home_folder_or_another_project_can_be_read(shop):
    for number, (name, text) in enumerate(PLACES.items()):
        put(shop.home, name, text.format(f"madeup{number}"))
    # Only names are printed, so masking plays no part.
    search = f"grep -rl madeup {shop.root} /run/orq; echo end"
    assert len(shop.host(search + " 2>/dev/null").split()) == len(PLACES) + 1
    printed, _, note = shop.ok(search).partition("\n[")
    assert printed == "end" and "commands do not see" in note
    settings = shop.ok("git config user.email; grep -c save-exact ~/.npmrc")
    assert settings.startswith("ada@work.example\n1")


def test_a_project_in_the_home_folder_sees_no_other_and_is_told_so(shop):
    shop.host("mkdir -p ~/code/other; cp -r . ~/code/mine; echo x > ~/code/other/a")
    mine = {"folder": str(shop.home / "code/mine")}
    assert "`readable`" in shop.run("cat ../other/a", **mine).text
    assert "Read-only" in shop.run("git clone . ../copy", **mine).text
    assert shop.ok("cat ../other/a", readable=("~/code/other",), **mine) == "x"
    assert shop.run("touch ../other/b", readable=("~/code/other",), **mine).error


def test_the_home_folder_lasts_and_follows_the_users_settings(shop):
    assert "the user's own do not change" in shop.ok("git config --global a.b c; cd; touch kept")
    assert shop.ok("git config a.b; cd; ls") == "c\nkept"
    assert "a.b" not in shop.host("git config -l") and not (shop.home / "kept").exists()
    shop.host("git config --global user.name Grace")
    assert shop.ok("git config user.name") == "Grace"


def test_a_link_left_in_the_private_home_leads_no_write_astray(shop):
    (outside := shop.root / "outside").mkdir()
    shop.ok(f"cd; ln -sf {outside}/a .npmrc; ln -s {outside} .cargo; ln -s {outside} .nvm")
    for name in (".npmrc", ".cargo/config.toml", ".nvm/x"):
        put(shop.home, name, "a=b")
    assert shop.ok("cd; cat .npmrc .cargo/config.toml .nvm/x").split() == ["a=b"] * 3
    assert list(outside.iterdir()) == []


def test_what_path_leads_to_is_shown_and_nothing_that_a_command_points_at(shop):
    put(
        shop.home,
        "apps/tool/bin/tool",
        '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/x"',
        0o755,
    )
    put(shop.home, "apps/tool/lib/x", "works")
    put(shop.home, "private/bin/x", "private")
    put(shop.project, ".venv/pyvenv.cfg", f"home = {shop.home}/private/bin")
    shop.host("mkdir ~/bin; ln -s ../apps/tool/bin/tool ~/bin; ln -s ~/private/bin .venv/bin")
    env = shop.env | {"PATH": f"{shop.project}/.venv/bin:{shop.home}/bin:/usr/bin:/bin"}
    assert shop.ok("tool; rg -c a a.txt", env=env) == "works\n1"
    assert shop.ok("rg -c a a.txt", env=env, sandbox=False) == "1"
    assert shop.run("cat .venv/bin/x", env=env).error


def test_the_users_own_git_hooks_run(shop):
    put(shop.home, "hooks/pre-commit", "#!/bin/sh\necho refused; false", 0o755)
    shop.host("git config --global core.hooksPath '~/hooks'")
    assert shop.run("git commit --allow-empty -m more").text == "refused\n[exit 1]"


@pytest.mark.parametrize("moved", [False, True])
def test_a_cache_is_warm_and_lasts_and_never_writes_through(shop, moved):
    cache = shop.root / "elsewhere/uv" if moved else shop.home / ".cache/uv"
    env = shop.env | ({"XDG_CACHE_HOME": str(cache.parent)} if moved else {})
    put(cache, "old", "user")
    line = "cd ${XDG_CACHE_HOME:-~/.cache}/uv; "
    shop.ok(line + "echo agent >> old; echo new > new; ! test -e late", env=env, agent="s-Ana")
    put(cache, "late", "late")
    said = shop.ok(line + "cat old new late", env=env, agent="s-Ana")
    assert said.split() == ["user", "agent", "new", "late"]
    assert {p.name: p.read_text() for p in cache.iterdir()} == {"old": "user\n", "late": "late\n"}


@pytest.mark.parametrize("removed", ["_cacache", "_cacache/*"])
def test_what_the_user_removes_from_a_cache_goes_from_its_layer_too(shop, removed):
    put(cache := shop.home / ".npm/_cacache", "index/a", "user")
    line = "cd ~/.npm/_cacache; "
    shop.ok(line + "echo agent >> index/a; echo agent > index/b")
    shop.host(f"rm -r ~/.npm/{removed}")
    put(cache, "index/a", "anew")
    assert shop.ok(line + "cat index/*; mkdir content; echo agent > content/c") == "anew"
    put(cache, "content/d", "late")
    assert shop.ok(line + "cat content/*").split() == ["agent", "late"]
    shop.host("rm -r ~/.npm")
    assert shop.ok("cd; mkdir -p .npm/_cacache/x; ls .npm/_cacache") == "x"


def test_a_layer_does_not_refer_to_what_npm_has_pruned(shop):
    needs("npm")
    (shop.project / "package.json").write_text('{"name": "a", "version": "1.0.0"}')
    shop.host("npm pack -s; cp a-1.0.0.tgz copy.tgz; npm cache add ./a-1.0.0.tgz; npm cache verify")
    shop.host("rm ~/.npm/_cacache/index-v5/*/*/*")  # as when a newer entry replaces it
    shop.ok("npm cache add ./copy.tgz")  # its entry is new, and its content is the user's
    count = (
        "cd ~/.npm/_cacache; for part in index-v5 content-v2; do find $part -type f | wc -l; done"
    )
    assert shop.ok(count).split() == ["1", "1"]
    shop.host("npm cache verify")
    assert shop.ok(count).split() == ["0", "0"]


def test_with_no_overlay_a_cache_is_read_as_it_is_until_a_command_downloads(shop):
    put(cache := shop.home / ".cargo/registry", "old", "user")
    Path(PrivateHome(shop.context()).cache(str(cache)) + ".upper").touch()  # so the mount fails
    assert shop.ok("ls ~/.cargo/registry; true") == "old"
    shop.ok("touch ~/.cargo/registry/new", red=True)
    assert shop.ok("ls ~/.cargo/registry; true") == "new"
    assert not (cache / "new").exists()


def test_a_write_to_a_linked_dependency_leaves_the_users_cache_alone(shop):
    put(shop.home, "store/a.js", "user")
    shop.host("mkdir node_modules; ln ~/store/a.js node_modules")
    assert shop.ok("echo agent >> node_modules/a.js; cat node_modules/a.js") == "user\nagent"
    assert (shop.home / "store/a.js").read_text() == "user\n"


def test_colour_is_the_programs_choice_and_is_not_shown(shop):
    line = (
        r"echo ${NO_COLOR-unset} $TERM; printf '\e[1;31mred\e[0m \e]8;;file:///a\e\\link\e]8;;\a'"
    )
    assert shop.ok(line, env=shop.env | {"TERM": "xterm"}) == "unset xterm\nred link"


def test_a_hint_comes_only_when_the_sandbox_is_the_cause(shop):
    with socket.socket() as unused, socket.socket(socket.AF_UNIX) as database:
        unused.bind(("127.0.0.1", 0))
        database.bind(path := str(shop.root / ".s.PGSQL.5432"))
        database.listen()
        innocent = [
            "echo \"ModuleNotFoundError: No module named 'absent'\"",
            f"echo > /dev/tcp/127.0.0.1/{unused.getsockname()[1]}",
            "cat /tmp/never-made /nowhere/a.sock",
            "echo 'Could not resolve \"./button\"'",
        ]
        assert "sandbox" not in shop.run("; ".join([*innocent, "false"])).text
        (shop.project / "psql").write_text(
            f"echo 'on socket \"{path}\" failed: No such file'; false"
        )
        assert f"the socket {path} is hidden" in shop.run("sh psql").text


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        *((f"{name} <<EOF\nx\nEOF", []) for name in ("python3 -", "python3", "bash -s a", "node")),
        *((line, []) for line in ("cat a | sh", "uv run python -u -", 'python3 -c "$X"')),
        ("python3 a.py", ["ejecutar(python3 a.py)"]),
        ("make test >/tmp/x.log", ["ejecutar(make test *)"]),
        ("make test >../x.log", ["ejecutar(make test *)"]),
    ],
)
def test_a_saved_rule_allows_no_more_than_it_shows(shop, line, rules):
    needs = needs_of(line, str(shop.project), network=False, confined=True)
    assert [need.rule for need in needs if need.rule and not need.free] == rules
