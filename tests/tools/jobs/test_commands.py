import pytest
from commands import Shop

from tools.jobs.launcher.wrapper import KEPT_BYTES, MAX_HEAD_BYTES
from tools.tool import ToolError

KEY = "FAKE-KEY-0123456789"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("commands"))


def stored(shop, job):
    return b"".join(p.read_bytes() for p in (shop.state / "jobs" / job).rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("line", "text", "code"),
    [
        ("true", "[exit 0]", 0),
        ("false", "[exit 1]", 1),
        ("echo a; echo ñ >&2; printf '\\xff'", "a\nñ\n\ufffd\n[exit 0]", 0),
        ("kill -9 $$", "[exit 137]", 137),
        ("yes | head -1", "y\n[exit 0]", 0),
    ],
)
def test_the_observation_is_the_output_and_the_exit_status(shop, line, text, code):
    outcome = shop.run(line)
    assert (outcome.text, outcome.exit, outcome.error) == (text, code, code != 0)


@pytest.mark.parametrize("line", ["", " \n", "ls\0", "x" * 100_001, "a;" * 1001], ids=range(5))
def test_a_command_that_cannot_be_run_is_refused(shop, line):
    with pytest.raises(ToolError):
        shop.run(line)


def test_huge_output_keeps_both_ends_and_takes_no_room(shop):
    outcome = shop.run("echo FIRST; head -c 100000000 /dev/zero; echo LAST; exit 3", job="huge")
    assert outcome.text.startswith("FIRST")
    assert outcome.text.endswith("LAST\n[exit 3]")
    assert "[... 9997" in outcome.text
    assert len(outcome.text.encode()) <= 30_000
    assert len(stored(shop, "huge")) < MAX_HEAD_BYTES + 3 * KEPT_BYTES


@pytest.mark.parametrize("max_bytes", [1000, 10 * KEPT_BYTES])
def test_no_cut_shows_a_piece_of_a_secret(shop, max_bytes):
    line = f"yes {KEY} | head -n 50000"
    text = shop.run(line, secrets=(KEY,), max_output_bytes=max_bytes).text
    assert "bytes cut" in text
    assert "FAKE" not in text and "6789" not in text


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_command_has_its_senders_environment_without_keys(shop, sandbox, monkeypatch):
    monkeypatch.setenv("OF_THE_DAEMON", "1")
    extra = {"MINE": "a b", "GH_TOKEN": KEY, "NPM_TOKEN": "passed", "ORQ_HOME": "x", "COPY": KEY}
    fields = {"env": shop.env | extra, "pass_env": ("NPM_TOKEN",), "secrets": (KEY,)}
    names = shop.ok("env | cut -d= -f1", sandbox=sandbox, **fields).split()
    assert {"OF_THE_DAEMON", *extra} & {*names} == {"MINE", "NPM_TOKEN"}
    shop.ok("true", job=f"quiet-{sandbox}", sandbox=sandbox, **fields)
    assert b"passed" not in stored(shop, f"quiet-{sandbox}")


@pytest.mark.parametrize("sandbox", [True, False])
def test_nothing_waits_for_an_editor_a_pager_or_a_terminal(shop, sandbox):
    env = shop.env | dict.fromkeys(("EDITOR", "GIT_EDITOR", "PAGER"), "touch waited; false")
    line = "git commit -q --amend && git -p log --format=%s && cat && ! read x < /dev/tty"
    assert shop.ok(line, env=env, sandbox=sandbox).startswith("first")
    assert not (shop.project / "waited").exists()


def test_a_command_inherits_no_descriptor(shop):
    assert shop.ok("ls /proc/self/fd").split() == ["0", "1", "2", "3"]  # the last is ls's own


def test_the_files_that_a_command_changed_are_reported(shop):
    assert [change.path for change in shop.run("echo b > b.txt").changes] == ["b.txt"]
