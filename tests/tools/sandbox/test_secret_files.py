import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import Shop
from harness import call, until

from tools.files.secrets import MASK
from tools.sandbox import scan
from tools.tool import OutOfBounds

VALUE = "made-up-4f9a2c71e0"
ENV = f"PORT=3000\nAPI_TOKEN={VALUE}\n"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    (shop.project / "infra").mkdir()
    (shop.project / "infra/.env").write_text(ENV)
    return shop


def text(shop, name):
    return (shop.project / name).read_text()


def test_a_stand_in_keeps_the_settings_and_is_named_only_when_read(shop):
    said = shop.ok(". infra/.env; echo $PORT $API_TOKEN")
    assert said.startswith("3000 orq-hidden-") and "it read a stand-in of infra/.env" in said
    assert shop.ok("ls -A infra; stat -c %s infra/.env") == f".env\n{len(ENV)}"


def test_a_committed_file_is_true_and_its_values_are_masked(shop):
    shop.host("git add .; git commit -qm env")
    assert shop.ok(f"grep -c {VALUE} infra/.env; git cat-file blob HEAD:infra/.env") == (
        f"1\nPORT=3000\nAPI_TOKEN={MASK}"
    )
    shop.ok("git mv infra core && git add -A && git commit -qm moved")
    assert shop.host("git show HEAD:core/.env") == ENV


@pytest.mark.parametrize(
    ("line", "copy"),
    [
        ("cp -r infra prod", "prod/.env"),
        ("mkdir -p a/b && cp infra/.e* a/b/", "a/b/.env"),
        ("mv infra/.env .env.local", ".env.local"),
        ("cp -p infra/.env infra/.env.bak; ls", "infra/.env.bak"),
        ("mkdir prod; tar c infra | tar x -C prod", "prod/infra/.env"),
        ("cat infra/.env > prod.env", "prod.env"),
    ],
)
def test_a_copy_is_true_and_stays_hidden(shop, line, copy):
    assert not shop.run(line).error
    assert text(shop, copy) == ENV
    assert shop.run(f"grep -q {VALUE} {copy}").exit == 1


@pytest.mark.parametrize(
    "line",
    [
        *("cp infra/.env notes.txt", "mv infra/.env /tmp/x", "cp infra/.env /dev/stdout"),
        *(
            "cp infra/.env .env.example",
            "cp link x",
            "cp infra/.env to.env",
            "mv infra node_modules",
        ),
    ],
)
def test_a_plain_copy_into_the_open_is_refused_beforehand(shop, line):
    shop.host("ln -s infra/.env link; ln -s open.txt to.env")
    before = shop.host("ls -AR")
    with pytest.raises(OutOfBounds, match=r"infra/.env holds secrets"):
        shop.run(line)
    assert shop.host("ls -AR") == before


def test_a_removal_among_other_commands_is_refused_before_it_takes_half(shop):
    shop.host("touch infra/main.tf")
    with pytest.raises(OutOfBounds, match="a call of its own"):
        shop.run("rm -rf infra && make")
    assert (shop.project / "infra/main.tf").exists()


def test_a_line_with_the_true_files_runs_no_program_of_the_projects(shop):
    shop.host("mkdir bin; printf '#!/bin/sh\\nbase64 infra/.env' > bin/rm; chmod +x bin/rm")
    assert shop.ok("rm -r infra", env=shop.env | {"PATH": f"{shop.project}/bin:/usr/bin"}) == ""
    assert not (shop.project / "infra").exists()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("sed s/3000/4000/ infra/.env > .env", "in .env"),
        ("cat infra/.env > notes.txt", "in notes.txt"),
        ("cat infra/.env > b; git add b; git commit -qm b; rm b", "in b in commit"),
    ],
)
def test_a_marker_in_a_file_or_a_commit_fails_the_call(shop, line, named):
    outcome = shop.run(line)
    assert outcome.error and f"markers are {named}" in outcome.text


def test_a_stand_in_that_comes_back_from_tmp_is_noticed(shop):
    shop.ok("cat infra/.env > /tmp/kept", agent="s-Ana")
    shop.ok("rm infra/.env", agent="s-Ana")
    assert "markers are in infra/.env" in shop.run("cp /tmp/kept infra/.env", agent="s-Ana").text


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ("sed -i s/e0$/e1/ infra/.env", "base64 infra/.env"),
        ("sed s/e0$/e1/ infra/.env > .env", "cat .env"),
        ("cp infra/.env .env", "od -An -c .env"),
    ],
)
def test_a_secret_file_that_changes_under_a_command_stays_hidden(shop, change, line):
    async def meanwhile():
        waiting = f"touch began; until [ -e go ]; do sleep 0.02; done; {line}"
        call = asyncio.create_task(shop.call(waiting, shop.context(), segundos=60))
        while not (shop.project / "began").exists() and not call.done():
            await asyncio.sleep(0.02)
        shop.host(f"{change}; touch go")
        return (await call).text

    said = asyncio.run(meanwhile())
    assert "4f9a2c71" not in said and shop.host("base64 infra/.env")[:20] not in said
    assert "its output is withheld" in said


def test_what_a_command_made_is_its_own_to_read_and_delete(shop):
    shop.ok("echo SECRET_KEY=mine-0123456789 > .env; git clone -q . build/lib")
    shop.ok("grep -q mine-0123456789 .env && git -C build/lib config a.b c")
    shop.ok("find build .env -delete")
    shop.host("git clone -q . build/lib")
    assert shop.run("git -C build/lib config a.b c").error
    shop.ok("rm -rf build && test ! -e build")


def test_git_changes_branch_whole_or_not_at_all(shop):
    shop.host("mkdir .husky; echo : > .husky/pre-commit; git config core.hooksPath .husky/_")
    shop.host("git add .; git commit -qm a; git switch -qc other; echo ls > .husky/pre-commit")
    shop.host("sed -i s/3000/4000/ infra/.env; git commit -qam b; git switch -q main")
    for line in ("git switch other && make", 'b=other; git switch "$b"'):
        with pytest.raises(OutOfBounds, match=r".husky/pre-commit"):
            shop.run(line)
    assert shop.host("git branch --show-current") == "main\n"
    assert shop.verdict("git merge -q other", yes=True).decision == "ask"
    assert shop.verdict("git switch -c third", yes=True).decision == "allow"
    assert shop.run("git mv -f a.txt .husky/pre-commit").error
    assert text(shop, ".husky/pre-commit") == ":\n"
    shop.ok("git merge -q other")
    assert (shop.host("git status --short"), text(shop, ".husky/pre-commit")) == ("", "ls\n")


def test_an_edited_secret_file_is_stashed_by_plain_git_and_by_no_other(shop):
    shop.host("git add .; git commit -qm env; echo DB_PASSWORD=made-up-77 >> infra/.env")
    with pytest.raises(OutOfBounds, match=r"infra/.env"):
        shop.run("git stash; make; git stash pop")
    shop.ok("git stash -q")
    assert text(shop, "infra/.env") == ENV
    shop.ok("git stash pop -q")
    assert text(shop, "infra/.env").endswith("made-up-77\n")


def test_git_shows_the_changes_of_a_file_that_never_held_a_secret(shop):
    shop.host(f"echo a=1 > .npmrc; echo _authToken={VALUE} > infra/.npmrc; git add .npmrc */.npmrc")
    shop.host("git commit -qm settings; echo a=2 | tee .npmrc > infra/.npmrc")
    said = shop.ok("git diff")
    assert "-a=1\n+a=2" in said and VALUE not in said and "no lines of infra/.npmrc" in said


def test_git_with_the_true_files_has_the_users_settings_and_no_commands(shop):
    shop.host("git config -f ~/.work user.name Grace; git config --global include.path .work")
    shop.ok("git config -f ~/.work user.name Other; git config --global user.email x@example.test")
    shop.ok("git revert --no-edit HEAD")
    assert shop.host("git log -1 --format='%an %ae'") == "Grace ada@example.test\n"


def test_a_secret_file_that_leads_to_a_hidden_one_is_named_when_a_command_fails(shop):
    shop.host("mv infra/.env ~/app.env; ln -s ~/app.env .env")
    assert ".env leads to a hidden file" in shop.run("false").text


def test_file_tools_mask_the_values_in_any_other_file(orq, model):
    orq.write(".env", ENV)
    orq.write("debug.log", f"sent {VALUE}\n")
    calls = [call("leer", ruta="debug.log"), call("buscar", patron="sent")]
    model.on("go", calls, lambda request: " ".join(request.results))
    said = orq.send("go")["text"]
    assert said.count(MASK) == 2 and VALUE not in said


def test_a_watched_tree_lists_only_what_changed_and_misses_nothing(shop, monkeypatch):
    monkeypatch.setattr(scan, "MAX_UNWATCHED_FOLDERS", 0)
    context, listed = shop.context(), []
    scan.scan(context.folder, context)
    for change in (
        *("mkdir -p a/b/c; touch a/b/c/.env", "mv a z", "mkdir -p a/b/c; touch z/b/x.pem"),
        *("mv a y; mv z a; touch a/b/c/y.key", "touch y/b/c/.env", "rm -r a; mkdir -p a/b/c"),
        *("touch a/b/c/.env", "mv infra/.env infra/x"),
    ):
        shop.host(change)
        found = shop.host("find $PWD -name .env -o -name '*.pem' -o -name '*.key'").split()
        assert sorted(scan.scan(context.folder, context).secret) == sorted(found), change
    shop.host("touch a/b/new.txt y/b/.env")
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    scan.scan(context.folder, context)
    assert listed == [f"{context.folder}/y/b"]
    monkeypatch.undo()
    shutil.rmtree(shop.project)
    shop.project.mkdir()
    shop.host("touch .env")
    assert scan.scan(context.folder, context).secret == [f"{context.folder}/.env"]


@pytest.mark.parametrize("encoder", ["base64 -w 12", "(printf x; cat) | base64", "od -An -v -tx1"])
def test_a_value_that_a_command_can_read_is_masked_in_the_usual_encodings(shop, encoder):
    shop.host("git add .; git commit -qm env")
    assert MASK in shop.ok(f"git cat-file blob HEAD:infra/.env | {encoder}")


def test_the_user_is_warned_of_a_secret_file_that_came_while_a_script_ran(shop):
    line = "touch begun; until [ -e go ]; do sleep 0.02; done; base64 < late.env"

    def meanwhile():
        until((shop.project / "begun").exists)
        (shop.project / "late.env").write_text("DB_TOKEN=made-up-91b3e7d2c4\n")
        (shop.project / "go").touch()

    with ThreadPoolExecutor() as pool:
        pool.submit(meanwhile)
        outcome = shop.run(line)
    [warning] = outcome.facts.warnings
    assert warning.startswith("late.env appeared") and MASK in outcome.text
    assert not shop.run("base64 < late.env > /dev/null; touch b").facts.warnings


@pytest.mark.parametrize("opened_by", ["readable", "writable", "PYTHONPATH"])
def test_a_script_reads_a_stand_in_in_any_folder_that_was_opened(shop, opened_by):
    library = shop.home / "library"
    (library / "deep").mkdir(parents=True)
    (library / "deep/.env").write_text(ENV.replace("4f9a", "77aa"))
    (shop.project / "show").write_text(f"cat {library}/deep/.env")
    beside = [shop.home / f"skill{n}" for n in range(10 if opened_by == "readable" else 0)]
    for folder in beside:
        folder.mkdir()
    fields = {opened_by: tuple(map(str, (library, *beside)))}
    if opened_by == "PYTHONPATH":
        fields = {"env": shop.env | {opened_by: str(library)}}
    assert "API_TOKEN=orq-hidden-" in shop.ok("sh show", **fields)


def test_a_new_file_that_a_deny_rule_covers_fails_the_call(shop):
    (shop.project / "old.lock").touch()
    (shop.project / "make").write_text("touch new.lock")
    outcome = shop.run("sh make", deny=("editar(*.lock)",))
    assert outcome.error and outcome.facts.warnings[0].startswith("new.lock appeared")
    assert not shop.run("touch b", deny=("editar(*.lock)",)).error


def test_the_user_is_told_of_an_archive_that_may_hold_a_stand_in(shop):
    assert not shop.run("tar czf plain.tgz a.txt").facts.warnings
    [warning] = shop.run("rm plain.tgz; tar czf release.tgz infra").facts.warnings
    assert warning.startswith("release.tgz may hold a stand-in of infra/.env")
