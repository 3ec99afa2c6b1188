"""The keeper's view of a folder, in this process, with inotify and without."""

import os
from pathlib import Path

import pytest
from folders import repository, sh

from events.blobs import blob_id
from events.losses import losses
from tools.history import merge
from tools.history.keeper import journal
from tools.history.keeper.folder import Folder
from tools.history.keeper.wire import Begin
from tools.history.seed import seed_of
from tools.history.store import Store
from tools.history.undo import folders


class Kept:
    def __init__(self, root, watches):
        self.folder, self.store, self.watches = root / "ws", Store(root / "home"), watches
        self.folder.mkdir()
        self.place, self.keeper, self.calls = self.store.about(self.folder, "scan"), None, 0

    def observe(self, command, room=1 << 30):
        if not self.keeper:
            seed, find_clean = seed_of(self.store, str(self.folder), {})
            clean = find_clean()
            clean.taken_ns += 10**8  # as if the files had not just been made
            self.keeper = Folder(str(self.folder), self.store.path, self.place, seed)
            if not self.watches:
                self.keeper.files.walker.close()
            self.keeper.files.room = room
            self.keeper.first_look(lambda: clean)
        self.calls += 1
        self.keeper.files.room = room
        self.keeper.begin(Begin(f"s-{self.calls}", "Ana"), self)
        sh(self.folder, command)
        return {change.path: change for change in self.keeper.end(f"s-{self.calls}")}

    def read(self, id):
        return self.store.git("cat-file", "blob", id)


@pytest.fixture(params=["inotify", "walk"])
def kept(request, tmp_path):
    kept = Kept(tmp_path, watches=request.param == "inotify")
    yield kept
    kept.keeper.files.close()


def test_moved_new_and_replaced_folders_are_followed(kept):
    sh(kept.folder, "mkdir -p a/b; echo 1 > a/b/f")
    assert list(kept.observe("mv a c; mkdir -p a/x; touch a/x/g")) == ["a/b/f", "a/x/g", "c/b/f"]
    assert list(kept.observe("echo 2 > c/b/f; echo 2 > a/x/g")) == ["a/x/g", "c/b/f"]
    assert list(kept.observe("rm -r a; ln -s c a")) == ["a", "a/x/g"]


def test_empty_folders_and_folders_modes_come_back(kept):
    def tree():
        return sh(kept.folder, "find . -exec ls -ld {} + | awk '{print $1, $NF}' | sort")

    sh(kept.folder, "mkdir -p a/empty own used set; chmod 700 own a; echo 1 | tee own/f set/f")
    before, folder = tree(), str(kept.folder)
    line = "rm -r a; mv own/f own/g; touch used/f; chmod 750 set; mkdir -p new/deep"
    wanted = merge.inverse(list(kept.observe(line).values()))
    after = tree()
    for expected in (before, after):  # undo, then redo
        files = [change for change in wanted if change.kind == "file"]
        wanted = merge.inverse(
            merge.apply(kept.store, folder, files + folders.plan(folder, wanted)[0])
        )
        assert tree() == expected


def test_a_private_folder_that_was_removed_and_made_again_is_private_again(kept):
    sh(kept.folder, "mkdir -m 700 data; touch data/old")
    changes = [
        *kept.observe("rm -r data").values(),
        *kept.observe("mkdir data; touch data/new").values(),
    ]
    [planned], _ = folders.plan(str(kept.folder), merge.inverse(changes))
    assert (planned.mode_before, planned.mode_after) == (0o40755, 0o40700)


def test_a_write_through_another_name_is_seen(kept):
    sh(kept.folder, "echo 1 | tee f g; ln f ../outside")
    assert list(kept.observe("echo 2 > ../outside")) == ["f"]
    assert list(kept.observe("ln g h; echo 2 > h")) == ["g", "h"]


def test_more_events_than_the_queue_holds_lose_none(kept):
    sh(kept.folder, "mkdir d; for n in $(seq 60); do echo $n > d/$n; done")
    changes = kept.observe("for n in $(seq 9000); do : > a; : > b; done; rm -r d")
    assert len(changes) == 62 and kept.read(changes["d/7"].before) == b"7\n"
    kept.store.git("verify-pack", *kept.store.objects.glob("pack/*.idx"))


def test_clean_files_are_borrowed_and_converted_ones_are_read(kept):
    repository(kept.folder, r"echo '* text' > .gitattributes; echo 1 > plain; printf 'a\r\n' > dos")
    changes = kept.observe("rm -rf .git plain dos")
    assert kept.read(changes["dos"].before) == b"a\r\n"
    assert kept.read(plain := changes["plain"].before) == b"1\n"
    assert not (kept.store.objects / plain[:2] / plain[2:]).exists()


def test_a_clean_folder_is_one_batch_that_a_later_keeper_can_read(kept):
    repository(kept.folder, "mkdir -p a/b; echo 1 | tee a/f a/z a/b/é; chmod 600 a/z")
    kept.observe("true")
    assert b"f/z" in (kept.place / "journal").read_bytes()
    kept.keeper.begin(Begin("s-9", "Ana"), kept)
    kept.keeper.files.close()  # it dies in mid-command
    sh(kept.folder, "rm -r a/z a/b; echo 2 > a/f")
    kept.keeper = None
    kept.observe("true")
    changes = {change.path: change for change in kept.keeper.end("s-9")}
    assert [kept.read(changes[path].before) for path in ("a/f", "a/z", "a/b/é")] == [b"1\n"] * 3
    assert changes["a/z"].mode_before == 0o100600


def test_no_file_is_taken_for_clean_with_its_folder(kept):
    names = ["edited/f", "assumed/f", "skipped/f", "extra/new", "secret/.env", "dos/f"]
    made = "mkdir edited assumed skipped extra secret dos; echo 1 | tee edited/f assumed/f"
    text = r"echo '* text' > .gitattributes; printf '2\r\n' > dos/f; touch -t 202001010000 dos/f"
    repository(kept.folder, f"{made} skipped/f extra/f; echo 2 > secret/.env; {text}")
    sh(kept.folder, "git update-index --assume-unchanged assumed/f")
    sh(kept.folder, "git update-index --skip-worktree skipped/f")
    sh(kept.folder, "echo 2 | tee edited/f assumed/f skipped/f extra/new")
    changes = kept.observe(f"rm {' '.join(names)}")
    assert [kept.read(changes[name].before) for name in names] == [b"2\n"] * 5 + [b"2\r\n"]
    assert changes["secret/.env"].secret


def test_an_index_that_is_overwritten_in_place_is_kept(kept):
    repository(kept.folder, "echo 1 > f")
    index = (kept.folder / ".git/index").read_bytes()
    assert kept.read(kept.observe("echo > .git/index")[".git/index"].before) == index


def test_a_file_that_changes_after_git_has_looked_is_read(tmp_path):
    kept = Kept(tmp_path, watches=True)
    repository(kept.folder, "mkdir a; echo 1 > a/f")
    seed, find_clean = seed_of(kept.store, str(kept.folder), {})
    clean = find_clean()
    assert clean.folders.keys() == {"a", ".git"}
    sh(kept.folder, "echo 2 > a/f; git add a/f")
    keeper = Folder(str(kept.folder), kept.store.path, kept.place, seed)
    keeper.files.room = 1 << 30
    keeper.first_look(lambda: clean)
    keeper.files.close()
    for path in ("a/f", ".git/index"):
        assert kept.read(keeper.files.known[path].id) == (kept.folder / path).read_bytes()


def test_with_no_room_a_loss_is_named_and_a_move_is_none(kept):
    sh(kept.folder, "seq 100 | tee a b c")
    changes = kept.observe("rm a; echo > b; mv c d", room=10)
    assert [change.lost for change in changes.values()] == ["no_room", "no_room", None, None]
    assert not os.listdir(kept.store.path / "tmp")


def test_a_pruned_journal_keeps_the_wanted_moments(kept):
    for number in range(3):
        kept.observe(f"echo {number} > f")
    assert journal.prune(kept.place, lambda mark: mark.seq == 3) == {
        blob_id(b"1\n"),
        blob_id(b"2\n"),
    }
    assert journal.resume(kept.place).files["f"].id == blob_id(b"2\n")


def test_a_held_file_that_the_user_deletes_frees_its_room(tmp_path):
    def held():
        return [n for n in Path("/proc/self/fd").iterdir() if "ws/big" in os.path.realpath(n)]

    kept = Kept(tmp_path, watches=True)
    kept.observe("seq 100 > big", room=10)
    assert held()
    sh(kept.folder, "rm big")
    kept.keeper.tick()
    assert not held()


REMADE = """
printf 'node_modules\\n.venv\\nbuild\\n__pycache__\\n.mypy_cache\\n' > .gitignore
mkdir -p node_modules/x/lib node_modules/.vite .venv/lib/pkg/sub build/a __pycache__ .mypy_cache/3
touch node_modules/x/lib/y.js node_modules/x/lib/z.js node_modules/.vite/d .venv/pyvenv.cfg
touch .venv/lib/pkg/sub/m.py build/a/b.o build/a/c.o __pycache__/m.pyc .mypy_cache/3/m
"""


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("rm node_modules/x/lib/y.js", ["node_modules/x/lib/y.js"]),
        ("sleep .02; sed -i s/a/b/ node_modules/x/lib/y.js", ["node_modules/x/lib/y.js"]),
        ("mv node_modules/x build/x", ["node_modules/x"]),
        ("rm -r .venv/lib/pkg", [".venv/lib/pkg"]),
        ("rm build/a/b.o", ["build/a/b.o"]),
        ("rm -r build; mkdir build", ["build/a"]),
        ("rm .mypy_cache/3/m", [".mypy_cache/3/m"]),
        ("mkdir node_modules/new; touch node_modules/new/i build/a/new.o build/t; rm build/t", []),
        ("mkdir .venv/lib/pkg/__pycache__; touch t; mv t __pycache__/m.pyc", []),
        ("mv node_modules/.vite/d node_modules/.vite/e; mv .mypy_cache/3 .mypy_cache/4", []),
    ],
)
def test_a_loss_deep_in_a_folder_that_is_not_kept_is_named_and_churn_is_not(kept, command, lost):
    sh(kept.folder, REMADE)
    changes = kept.observe(command)
    assert list(changes) == lost and all(change.lost == "remade" for change in changes.values())


def test_new_and_moved_folders_are_followed_inside_one_that_is_not_kept(kept):
    sh(kept.folder, REMADE)
    kept.observe("mkdir -p node_modules/n/d; cd node_modules; touch n/d/1 n/d/2 n/d/3 n/d/4")
    kept.observe("mv node_modules/x node_modules/moved")
    sh(kept.folder, "rm node_modules/moved/lib/z.js")  # the user
    assert list(kept.observe("rm node_modules/moved/lib/*")) == ["node_modules/moved/lib/y.js"]
    assert list(kept.observe("rm node_modules/n/d/*")) == ["node_modules/n/d"]


def test_an_overwrite_in_place_is_named_even_if_the_queue_of_events_overflows(tmp_path):
    kept = Kept(tmp_path, watches=True)
    sh(kept.folder, REMADE)
    assert list(kept.observe("echo 1 > node_modules/x/lib/y.js")) == ["node_modules/x/lib/y.js"]
    flood = "cd build; for n in $(seq 9000); do echo >> 1; echo >> 2; done"
    lost = kept.observe(f"{flood}; echo 1 > ../node_modules/x/lib/z.js")
    assert list(lost) == ["node_modules/x/lib/z.js"]


def test_a_loss_is_told_by_the_files_name_and_all_bytecode_as_one(kept):
    sh(kept.folder, f"{REMADE} for n in 1 2 3 4; do mkdir $n; cp -r __pycache__ $n; done")
    [told] = losses(kept.observe("rm -r ?/__pycache__ build/a/b.o").values())
    assert "what was in **/__pycache__/, build/a/b.o: " in told


def test_a_rebuild_is_named_unless_it_is_known_to_replace_only_the_last(kept):
    sh(kept.folder, REMADE)
    rebuild = "sleep .02; rm -r build; mkdir -p build/a; touch build/a/b.o"
    assert list(kept.observe(rebuild)) == ["build"]
    assert list(kept.observe(rebuild)) == ([] if kept.watches else ["build"])
    sh(kept.folder, "echo mine > build/a/b.o")
    assert list(kept.observe(rebuild)) == ["build"]
    kept.keeper.files.close()
    kept.keeper = None
    sh(kept.folder, "echo mine > build/a/b.o")
    assert list(kept.observe(rebuild)) == ["build"]
    assert list(kept.observe("rm build/a/b.o")) == ["build/a/b.o"]


def test_a_clean_install_is_named_once_in_a_session_and_a_lost_package_always(tmp_path):
    kept = Kept(tmp_path, watches=True)
    install = "rm -r node_modules/?; cd node_modules; mkdir a b c d x"
    sh(kept.folder, REMADE + install)
    first = kept.observe(install)
    assert list(first) == ["node_modules"] and not kept.observe(install)
    replaced = kept.observe("cd node_modules; rmdir a; mkdir a")
    assert list(replaced) == ["node_modules/a"]
    [told] = losses([*replaced.values(), *first.values()])
    assert "what was in node_modules/: " in told


def test_a_clean_install_over_a_new_patch_is_named_again(tmp_path):
    kept = Kept(tmp_path, watches=True)
    install = "rm -r node_modules/?; cd node_modules; mkdir a b c d x; touch a/i.js"
    sh(kept.folder, REMADE + install)
    kept.observe(install)
    for patch in ("echo 1 > node_modules/a/i.js", "touch node_modules/a/new.js"):
        sh(kept.folder, patch)
        kept.observe("touch other")
        assert list(kept.observe(install)) == ["node_modules"] and not kept.observe(install)
        kept.observe(patch)  # or the user's, while a command runs
        assert list(kept.observe(install)) == ["node_modules"]


def test_a_folder_that_is_only_named_like_a_build_is_kept(kept):
    sh(
        kept.folder,
        "printf 'build\\nvendor\\ndist\\nobj' > .gitignore; mkdir -p build vendor dist obj",
    )
    sh(kept.folder, "echo mine | tee build/release.sh vendor/patch.c dist/notes")
    assert not kept.observe("touch obj/a.o")
    changes = kept.observe("rm -r build vendor dist")
    assert [kept.read(change.before) for change in changes.values()] == [b"mine\n"] * 3
