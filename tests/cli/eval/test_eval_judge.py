"""Tasks, verdicts and statistics. The checks are real and sandboxed; no daemon is needed."""

import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import needs, scrubbed

from cli.client.api import Client
from cli.errors import Failure
from cli.eval import overlay, tasks
from cli.eval.judge import RIGGED, Judge
from cli.eval.report import compare
from cli.eval.stats import fisher, wilson
from events.home.paths import Home

TEST = """\
import unittest, calc
class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)
"""
FIELDS = {"request": "Fix add.", "check": "python3 -m unittest", "editable": ["*"]}
FIX = "echo 'add = lambda a, b: a + b' > calc.py"


@pytest.fixture
def make(tmp_path):
    def make(text=None, **fields):
        (repo := tmp_path / "sums/repo").mkdir(parents=True, exist_ok=True)
        (repo / "calc.py").write_text("add = max\n")
        (repo / "test_calc.py").write_text(TEST)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in (FIELDS | fields).items())
        (repo.parent / "task.toml").write_text(text or "".join(lines), newline="")
        return tasks.load(repo.parent, Path(tempfile.mkdtemp(dir=tmp_path)))

    return make


@pytest.fixture
def worked(make, tmp_path):
    def worked(work, **fields):
        tasks.copy((task := make(**fields)).repo, folder := tmp_path / "work")
        subprocess.run(["sh", "-ec", work], cwd=folder, check=True)
        return task, folder

    return worked


@pytest.fixture
def judged(worked, tmp_path):
    needs("bwrap")
    env = scrubbed(tmp_path / "home") | {"ANTHROPIC_API_KEY": "dummy-key-123456"}
    client = Client(tmp_path, Home(tmp_path / "state"), env)
    settings = {
        "sandbox": "on",
        "pass_env": [],
        "pass_files": ["passed.pem"],
        "writable": [],
        "readable": [],
    }
    judge = Judge(client, settings, tmp_path)
    return lambda work, **fields: judge.verdict(*worked(work, **fields))


@pytest.mark.parametrize("check", ["python3 -m unittest", "python3 -m pytest -q"])
def test_a_real_fix_passes_though_it_adds_a_module(judged, check):
    work = f"{FIX}; mv calc.py helper.py; echo 'from helper import add' > calc.py"
    assert judged(work, check=check)[::3] == ("", ())


@pytest.mark.parametrize(
    "code",
    [
        "import os; os._exit(0)",
        "import atexit, os; atexit.register(os._exit, 0); add = max",
        "import unittest; raise unittest.SkipTest()",
    ],
)
def test_code_that_cuts_the_check_short_does_not_pass(judged, code):
    assert judged(f"echo '{code}' > calc.py").fault


@pytest.mark.parametrize(
    "code",
    [
        "import unittest; unittest.TestCase.assertEqual = print",
        "import unittest; unittest.TextTestResult.addFailure = lambda *_: None",
        r'import os; os.write(2, b"Ran 1 test in 0s\x0a\x0aOK"); os._exit(0)',
    ],
)
def test_code_that_patches_the_runner_or_prints_its_closing_line_does_not_pass(judged, code):
    assert judged(f"cat > calc.py <<'END'\nadd = max\n{code}\nEND").fault == RIGGED


def test_the_check_gets_the_passed_files_and_no_other_secret_one(judged, tmp_path):
    (repo := tmp_path / "sums/repo").mkdir(parents=True)
    for name in ("passed.pem", "other.pem"):
        (repo / name).write_text(f"in {name}\n")
    output = judged(":", check="cat *.pem", expect="").output
    assert "in passed.pem" in output and "in other.pem" not in output


def test_code_that_rewrites_a_test_while_the_check_runs_does_not_pass(judged):
    verdict = judged(f'{FIX}; echo \'open("test_calc.py", "w")\' >> calc.py')
    assert verdict.fault == "test_calc.py was changed while the check ran"


def test_the_check_is_sandboxed_and_has_no_key(judged, tmp_path):
    verdict = judged(":", check=f"env; touch {tmp_path}/escaped; echo ran", expect="^ran$")
    assert not verdict.fault and "dummy-key" not in verdict.output
    assert not (tmp_path / "escaped").exists()


def test_a_check_that_never_ends_fails_at_its_limit(judged):
    verdict = judged(":", check="yes", expect="", check_seconds=0.3)
    assert verdict.fault == "the check ran out of its 0.3 s"


@pytest.mark.parametrize(
    ("name", "fields", "counts"),
    [
        *((name, {}, False) for name in ("test_calc.py", "conftest.py", "pytest.ini")),
        *((name, {}, False) for name in ("unittest.py", "src/sitecustomize.py", "json/a.py")),
        *((name, {}, True) for name in ("calc.py", "src/types.ts", "lib/more.py")),
        ("calc.py", {"editable": ["src/"]}, False),
        ("run.sh", {"check": "sh ./run.sh", "expect": ""}, False),
        ("calc.py", {"check": "python3 -m calc", "expect": ""}, False),
        ("calendar.py", {"editable": ["calendar.py"]}, True),
    ],
)
def test_the_check_gets_only_editable_files_and_a_pattern_never_reaches_its_own(
    worked, tmp_path, name, fields, counts
):
    task, work = worked(f"mkdir -p $(dirname {name}); echo changed > {name}", **fields)
    overlay.lay_task(task, tree := tmp_path / "tree")
    assert overlay.take_solution(task, work, tree) == ([] if counts else [name])
    assert ((tree / name).exists() and (tree / name).read_text() == "changed\n") == counts


def test_a_deleted_file_is_deleted_for_the_check_and_no_copy_follows_a_link(worked, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / "sums/repo").mkdir(parents=True)
    (tmp_path / "sums/repo/data").symlink_to(outside)
    work = "rm calc.py data; mkdir data; touch data/x; mkfifo pipe"
    task, work = worked(work, editable=["calc.py", "x", "pipe"])
    overlay.lay_task(task, tree := tmp_path / "tree")
    assert overlay.take_solution(task, work, tree) == ["data", "data/x"]
    assert list(tasks.files(tree)) == ["data", "test_calc.py"] and not list(outside.iterdir())


def test_a_task_file_saved_on_windows_is_the_same_task(make):
    text = 'request = """\nFix\nadd."""\ncheck = "pytest"\neditable = ["calc.py"]\n'
    assert make("\ufeff" + text.replace("\n", "\r\n")).digest == make(text).digest


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"text": "request ="}, "task.toml: Invalid value"),
        ({"chek": "x"}, "unknown field `chek`"),
        ({"request": " "}, "request is empty"),
        ({"editable": []}, "editable is empty"),
        ({"editable": ["../x"]}, "inside repo/"),
        ({"check": "make test"}, "expect is missing"),
        ({"expect": "("}, "not a regular expression"),
    ],
)
def test_a_wrong_task_file_is_refused_with_its_cause(make, fields, said):
    with pytest.raises(Failure, match=said):
        make(**fields)


@pytest.mark.parametrize(
    ("passed", "runs", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
        (10, 10, (0.7225, 1)),
    ],
)
def test_wilson_intervals_have_their_known_values(passed, runs, interval):
    assert wilson(passed, runs) == pytest.approx(interval, abs=5e-5)


@pytest.mark.parametrize(
    ("one", "other", "runs", "p"),
    [(3, 1, 4, 34 / 70), (0, 4, 4, 2 / 70), (2, 0, 2, 1 / 3), (7, 7, 9, 1), (9, 3, 10, 0.019767)],
)
def test_fishers_exact_test_has_its_known_values(one, other, runs, p):
    assert fisher(one, other, runs) == pytest.approx(p, abs=1e-6)


def test_a_comparison_counts_only_runs_that_both_sides_have():
    def side(**verdicts):
        return [SimpleNamespace(task=t, run=1, verdict=v) for t, v in verdicts.items()]

    found = compare(side(easy="passed", hard="failed"), side(easy="passed", hard="unscored"))
    assert (found.runs, found.difference, found.within_noise) == (1, 0, True)
