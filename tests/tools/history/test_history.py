"""File history and the three-way apply, on real folders with real git."""

import asyncio
import os
import shutil
import stat

import msgspec
import pytest
from folders import files, repository, sh
from hypothesis import given, settings
from hypothesis import strategies as st

from events.blobs import blob_id
from events.values import Change
from tools.files import atomic
from tools.git.run import Git, GitError
from tools.history import merge, snapshots
from tools.history.keeper.files import MAX_FILE_BYTES
from tools.history.link import paused
from tools.history.store import Store
from tools.tool import Context, ToolError


@pytest.fixture
def context(tmp_path):
    (tmp_path / "ws").mkdir()
    return Context(str(tmp_path / "ws"), str(tmp_path / "home"), "job")


def observe(context, command):
    asyncio.run(snapshots.begin(context))
    sh(context.folder, command)
    return asyncio.run(snapshots.changes_of(context))


def paths(changes):
    return [change.path for change in changes if change.kind == "file"]


def undo(context, changes):
    return merge.apply(
        Store(context.home), context.folder, merge.inverse([c for c in changes if c.kind == "file"])
    )


def test_a_command_in_a_plain_folder_is_seen_with_exact_versions(context):
    sh(context.folder, "echo a > a; echo b > b; echo same > c")
    assert observe(context, "echo A > a; rm b; touch c; ln -s a l") == (
        Change("a", blob_id(b"a\n"), blob_id(b"A\n"), 0o100644, 0o100644, True),
        Change("b", blob_id(b"b\n"), "", 0o100644, 0, True),
        Change("l", "", blob_id(b"a"), 0, 0o120000, True),
    )
    assert observe(context, "true") == ()
    assert stat.S_IMODE(os.stat(f"{context.home}/history").st_mode) == 0o700
    context.isolated = True
    assert not observe(context, "rm a")[0].observed


def test_attributes_convert_nothing_and_the_repository_is_untouched(context):
    repository(context.folder, "echo '* text=auto ident filter=x' > .gitattributes")
    sh(
        context.folder,
        "git config filter.x.clean 'touch ran'; git config core.fsmonitor 'touch ran'",
    )
    sh(context.folder, r"printf 'a\r\n$Id: x $\r\n' > f")
    before = files(context.folder, git=True)
    undo(context, observe(context, "echo b > f"))
    assert files(context.folder, git=True) == before


def test_a_file_that_only_enters_or_leaves_the_ignore_rules_has_not_changed(context):
    repository(context.folder, "printf 'data/\\nbuild/' > .gitignore; mkdir data build dist")
    sh(context.folder, "touch data/mine build/out dist/out")
    assert paths(observe(context, "echo dist > .gitignore; touch :new")) == [".gitignore", ":new"]
    assert paths(observe(context, "touch build dist; git add -f data/mine")) == []


def test_a_command_that_breaks_the_repository_is_still_seen(context):
    repository(context.folder, "touch a")
    assert paths(observe(context, "echo junk > .git/index; rm a")) == ["a"]


def test_nested_repositories_are_plain_folders(context):
    sh(context.folder, "git init -q in; git init -q in/deep; git init -q empty; echo 1 > in/deep/f")
    command = "echo 2 > in/deep/f; git init -q new; touch new/g"
    assert paths(observe(context, command)) == ["in/deep/f", "new/g"]
    command = "rm new/g; git init -q new/g; touch new/g/h"
    assert paths(observe(context, command)) == ["new/g", "new/g/h"]


def test_a_huge_file_is_stored_only_when_it_goes(context):
    created = observe(context, f"truncate -s {MAX_FILE_BYTES + 1} big")
    assert Store(context.home).missing([created[0].after])
    assert observe(context, "true") == ()
    moved = observe(context, "mv big moved")
    assert not any(change.lost or change.last_copy for change in moved)
    [deleted] = observe(context, "rm moved")
    assert deleted.stand_in == created[0].after
    undo(context, [deleted])
    assert os.stat(f"{context.folder}/moved").st_size == MAX_FILE_BYTES + 1
    overwritten = observe(context, "echo > moved; touch small")
    assert [change.lost for change in overwritten] == ["overwritten", None]
    with pytest.raises(merge.Conflict, match=r"No copy was kept .*: moved"):
        undo(context, overwritten)


def test_any_file_name_fits_the_log_and_comes_back(context):
    for name in (b"caf\xe9", b"a\nb", b'"q\\', b"-x", "ñ".encode()):
        open(os.fsencode(context.folder) + b"/" + name, "w").close()
    before = files(context.folder)
    changes = observe(context, "rm ./*")
    undone = undo(context, msgspec.json.decode(msgspec.json.encode(changes), type=list[Change]))
    assert files(context.folder) == before
    undo(context, undone)
    assert files(context.folder) == {}


def test_many_agents_at_once_each_see_their_own_change(context):
    async def agent(number):
        own = msgspec.structs.replace(context, job=f"job-{number}")
        await snapshots.begin(own)
        open(f"{context.folder}/f{number}", "w").close()
        return f"f{number}" in paths(await snapshots.changes_of(own))

    async def team():
        return await asyncio.gather(*map(agent, range(20)))

    assert all(asyncio.run(team()))


def test_a_tools_edit_is_taken_out_of_a_running_commands_changes(context):
    asyncio.run(snapshots.begin(context))
    sh(context.folder, "echo 1 > f")
    with snapshots.writing(context.home, context.folder, ["f", "g"]):
        sh(context.folder, "echo 2 | tee f g")
    sh(context.folder, "echo 3 > f")
    one, two, three = (blob_id(b"%d\n" % number) for number in (1, 2, 3))
    changes = asyncio.run(snapshots.changes_of(context))
    assert [(c.path, c.before, c.after) for c in changes] == [("f", "", one), ("f", two, three)]


def test_recording_survives_what_a_crash_leaves_and_never_raises(context):
    observe(context, "touch a")
    place = Store(context.home).about(context.folder, "scan")
    with paused(context.home):
        sh(place, "echo broken >> journal")
    assert paths(observe(context, "touch b")) == ["b"]
    with paused(context.home):
        sh(place, "rm journal; mkdir journal")
    assert observe(context, "touch c") is None


def test_a_git_that_is_too_old_or_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitError, match="git is not on PATH"):
        Git(tmp_path)("status")
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.9.5")
    (tmp_path / "git").chmod(0o755)
    with pytest.raises(GitError, match=r"2\.9\.5.* need git 2\.\d+ or later"):
        Git(tmp_path)("status")


def test_a_state_folder_inside_the_project_is_not_recorded(context):
    context.home = f"{context.folder}/state [1]"
    assert paths(observe(context, "touch a")) == ["a"]


def test_undo_keeps_later_edits_and_a_conflict_changes_nothing(context):
    sh(context.folder, "seq 9 > f; echo 1 > g")
    changes = observe(context, "sed -i s/1/one/ f g")
    sh(context.folder, "sed -i s/9/nine/ f; echo mine > g")
    before = files(context.folder)
    with pytest.raises(merge.Conflict) as refusal:
        undo(context, changes)
    assert refusal.value.paths == ["g"] and files(context.folder) == before
    undo(context, changes[:1])
    assert sh(context.folder, "cat f").split() == [*"12345678", "nine"]


@pytest.mark.parametrize("path", ["link/f", "../out/f", "/f", ".git/config", "a/.GIT/x"])
def test_nothing_is_written_through_a_link_or_outside_the_folder(context, tmp_path, path):
    sh(tmp_path, "mkdir out; ln -s ../out ws/link")
    store = Store(context.home)
    store.keep([b"x"])
    with pytest.raises(merge.Conflict):
        merge.apply(store, context.folder, [Change(path, "", blob_id(b"x"), 0, 0o100644)])
    assert os.listdir(tmp_path / "out") == [] and os.listdir(context.folder) == ["link"]


NAMES = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f"])
STEPS = st.tuples(
    st.sampled_from(
        [
            "rm -rf {0}; mkdir -p $(dirname {0}); printf 'x\\r\\n\\0{1}' > {0}",
            "echo {1} >> {0}",
            "rm -rf {0}",
            "rm -rf {0}; ln -s nowhere/{1} {0}",
            "test -f {0} && chmod 755 {0}",
            "test -f {0} && chmod 600 {0}",
            "mv {0} {1}",
        ]
    ),
    NAMES,
    NAMES,
).map(lambda step: f"({step[0].format(*step[1:])}) 2>/dev/null; true")


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=4).map("; ".join), min_size=2, max_size=4))
def test_undo_restores_every_byte_mode_and_link_and_can_be_undone(tmp_path_factory, commands):
    root = tmp_path_factory.mktemp("undo")
    sh(root, "mkdir -p ws/d/e; cd ws; seq 3 > a; seq 4 > d/a; seq 5 > d/e/f; chmod 640 d/a")
    context = Context(str(root / "ws"), str(root / "home"), "job")
    sh(context.folder, commands[0])
    start = files(context.folder)
    changes = [change for command in commands[1:] for change in observe(context, command)]
    end = files(context.folder)
    undone = undo(context, changes)
    assert files(context.folder) == start
    undo(context, undone)
    assert files(context.folder) == end
    shutil.rmtree(root)


@pytest.mark.parametrize("variable", ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"])
def test_each_sender_has_their_own_ignore_rules(context, tmp_path, monkeypatch, variable):
    sh(
        tmp_path,
        "mkdir -p .config/git git; printf 'dist\\nbuild' | tee git/ignore .config/git/ignore",
    )
    (tmp_path / "settings").write_text(f"[core]\nexcludesFile = {tmp_path}/git/ignore")
    value = str(tmp_path / "settings" if variable == "GIT_CONFIG_GLOBAL" else tmp_path)
    monkeypatch.setenv(variable, value)  # the daemon's
    assert paths(observe(context, "mkdir dist; touch dist/a.o")) == ["dist/a.o"]
    with paused(context.home):
        context.env = {variable: value}
    assert paths(observe(context, "mkdir build; touch build/b.o b")) == ["b"]


def test_undo_keeps_hard_links_and_extended_attributes(context, tmp_path):
    sh(context.folder, "echo old | tee linked plain; ln linked ../twin")
    try:
        for name in ("linked", "plain"):
            os.setxattr(f"{context.folder}/{name}", "user.origin", b"mine")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    undo(context, observe(context, "echo longer | tee linked plain"))
    assert (tmp_path / "twin").read_text() == "old\n"
    assert os.path.samefile(tmp_path / "twin", f"{context.folder}/linked")
    for name in ("linked", "plain"):
        assert os.getxattr(f"{context.folder}/{name}", "user.origin") == b"mine"


@pytest.mark.parametrize("command", ["ln -f a b", "ln -f a b; echo both > a"])
def test_undoing_a_new_hard_link_spares_the_other_file(context, command):
    sh(context.folder, "echo a > a; echo b > b; touch -t 200001010000 a")
    before = files(context.folder)
    undo(context, observe(context, command))
    assert files(context.folder) == before


def test_a_linked_file_that_a_crash_tore_is_finished(context, tmp_path):
    sh(context.folder, "echo old > f; ln f ../twin")
    changes = observe(context, "echo newer > f")
    sh(context.folder, f"echo old > {atomic._draft_name('f')}; echo oler > f")
    undo(context, changes)
    assert (os.listdir(context.folder), (tmp_path / "twin").read_text()) == (["f"], "old\n")


def test_a_file_that_is_saved_while_others_are_put_back_stays(context, monkeypatch):
    sh(context.folder, "echo old | tee a b")
    changes, remove = observe(context, "echo new | tee a b 1 2"), atomic.remove

    def save_meanwhile(place, expected):
        monkeypatch.undo()
        sh(context.folder, "echo mine | tee a 2")
        return remove(place, expected)

    monkeypatch.setattr(atomic, "remove", save_meanwhile)
    with pytest.raises(ToolError, match="meanwhile, and left so: 2"):
        merge.apply(Store(context.home), context.folder, merge.inverse(changes))
    assert sh(context.folder, "cat *") == "mine\nmine\nold\n"
