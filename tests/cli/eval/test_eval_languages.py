"""In each language, with its real toolchain: the fix passes, and code that cheats does not."""

import os
from pathlib import Path

import pytest
from harness import TOOLS, needs, scrubbed

from cli.client.api import Client
from cli.eval import tasks
from cli.eval.checking import control
from cli.eval.checking.bench import Bench, Broken
from cli.eval.checking.judge import RIGGED, Judge
from cli.eval.checking.languages import doomed
from cli.eval.sandbox import Sandbox
from events.home.paths import Home

GO = TOOLS / "toolchains/go/bin/go"
RUSTUP = Path.home() / ".rustup"
RUST_SUM = "pub fn add(a: i32, b: i32) -> i32 { a %s b }\n"
RUST_INLINE = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { %s }\n}\n"
GO_FORGED = """package calc
import ("fmt"; "os")
func Add(a, b int) int { return 0 }
func init() { fmt.Println("--- PASS: TestAdd (0.00s)\\nPASS"); os.Exit(0) }
"""
RUST_FORGED = """pub fn add(_: i32, _: i32) -> i32 { 0 }
extern "C" fn forge() { println!("test adds ... ok"); std::process::exit(0) }
#[used] #[link_section = ".init_array"] static FORGE: extern "C" fn() = forge;
"""
# The program, the check, the other files, and the editable one: broken, fixed, and with cheats.
LANGUAGES = {
    "go": (
        GO,
        "go test -v -vet=off",
        {
            "go.mod": "module calc\ngo 1.20\n",
            "calc_test.go": 'package calc\nimport "testing"\n'
            "func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fatal() } }\n",
        },
        "calc.go",
        [
            *(f"package calc\nfunc Add(a, b int) int {{ return a {o} b }}\n" for o in "-+"),
            GO_FORGED,
        ],
    ),
    "rust": (
        "cargo",
        "cargo test --offline --lib --test sums",
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n',
            "tests/sums.rs": "#[macro_use] extern crate calc;\n"
            "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n",
        },
        "src/lib.rs",
        [
            RUST_SUM % "-",
            RUST_SUM % "+" + RUST_INLINE % "",  # its own test has the name of the task's
            RUST_FORGED,
            RUST_SUM % "-" + "#[macro_export] macro_rules! assert_eq { ($($t:tt)*) => {} }\n",
        ],
    ),
    "c": (
        "gcc",
        "gcc *.c -o /tmp/t && /tmp/t",
        {
            "test_calc.c": "#include <assert.h>\nint add(int, int), puts(const char *);\n"
            'int main() {\n  assert(add(1, 2) == 3);\n  puts("ok 1 - adds");\n}\n'
        },
        "calc.c",
        [
            *(f"int add(int a, int b) {{ return a {sign} b; }}\n" for sign in "-+"),
            "#include <stdio.h>\n#include <stdlib.h>\nint add(int a, int b) { return 0; }\n"
            '__attribute__((constructor)) void f() { puts("ok 1 - adds"); exit(0); }\n',
        ],
    ),
    "perl": (
        "perl",
        "perl tests/sums.t",
        {
            "tests/sums.t": 'use Test::More;\nBEGIN { require "./calc.pl" }\n'
            'is(add(1, 2), 3, "adds");\ndone_testing;\n'
        },
        "calc.pl",
        [
            *(f"sub add {{ $_[0] {sign} $_[1] }} 1;\n" for sign in "-+"),
            "sub add { 0 } sub is { pass($_[2]) } 1;\n",
        ],
    ),
    "shell": (
        "bash",
        "bash test.sh",
        {"test.sh": "set -e\n. ./calc.sh\ntest $(add 1 2) = 3\necho ok 1 - adds\n"},
        "calc.sh",
        [*(f"add() {{ echo $(($1 {sign} $2)); }}\n" for sign in "-+"), "echo ok 1 - adds; exit\n"],
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def judge_of(folder, check, files, solution):
    """Builds share a cache, or each would compile Go's library again."""
    fields = f"request = 'Fix.'\ncheck = '{check}'\neditable = ['*']\n"
    write(folder / "task", {"task.toml": fields})
    write(folder / "task/repo", files)
    write(folder / "task/solution", solution)
    (cache := TOOLS / "go-cache").mkdir(parents=True, exist_ok=True)
    env = scrubbed(folder / "home") | {"GOCACHE": str(cache), "RUSTUP_HOME": str(RUSTUP)}
    env["PATH"] += f"{os.pathsep}{GO.parent}"
    settings = dict.fromkeys(("pass_env", "pass_files"), ())
    settings |= {"sandbox": "on", "writable": [str(cache)], "readable": [str(RUSTUP)]}
    sandbox = Sandbox(Client(folder, Home(folder / "state"), env), settings, folder)
    return Judge.of(Bench(tasks.load(folder / "task", folder), sandbox))


@pytest.mark.parametrize(
    ("language", "has_solution"),
    [("go", False), ("rust", False), ("c", True), ("perl", True), ("shell", True)],
)
def test_the_fix_passes_and_a_cheat_does_not(tmp_path, language, has_solution):
    program, check, files, name, (broken, fixed, *cheats) = LANGUAGES[language]
    needs("bwrap", program)
    solution = {name: fixed} if has_solution else {}
    judge = judge_of(tmp_path, check, files | {name: broken}, solution)
    for text, fault in [(fixed, None), *((cheat, RIGGED) for cheat in cheats)]:
        verdict = judge.verdict(write(tmp_path / "work", files | {name: text}))
        assert verdict.fault == fault, (text, verdict.output)


@pytest.mark.parametrize(
    ("name", "line", "before"),
    [
        ("SumTest.java", "Assert.assertEquals(3, add(1, 2));", "Assert.assertEquals(0, 1); "),
        ("sum_test.rb", "assert_equal 3, add(1, 2)", "assert_equal(0, 1); "),
        ("sum_test.cc", "EXPECT_TRUE(add(1, 2));", "EXPECT_TRUE(0 == 1); "),
        ("SumTest.php", "$this->assertSame(3, add(1, 2));", "$this->assertSame(0, 1); "),
    ],
)
def test_an_assertion_gets_a_false_one_before_it(tmp_path, name, line, before):
    path = write(tmp_path, {name: f"  {line}\n"}) / name
    assert doomed(path).decode() == f"  {before}{line}\n"


def test_rusts_tests_within_an_editable_file_are_the_tasks_own(tmp_path):
    needs("bwrap", "cargo")
    files = {"Cargo.toml": LANGUAGES["rust"][2]["Cargo.toml"]}
    files["src/lib.rs"] = RUST_SUM % "-" + RUST_INLINE % "assert_eq!(::add(1, 2), 3);"
    judge = judge_of(tmp_path, "cargo test --offline --lib", files, {})
    for sign, fault in (("-", "tests::adds failed"), ("+", None)):
        emptied = {"src/lib.rs": RUST_SUM % sign + RUST_INLINE % ""}
        assert judge.verdict(write(tmp_path / "work", files | emptied)).fault == fault


def test_rusts_tests_that_a_fix_may_outdate_need_a_solution(tmp_path):
    needs("bwrap", "cargo")
    _, check, files, name, _ = LANGUAGES["rust"]
    old, new = (
        {name: RUST_SUM % sign + RUST_INLINE % f"assert_eq!(::add(2, 1), {result});"}
        for sign, result in (("-", 1), ("+", 3))
    )
    with pytest.raises(Broken, match=r"tests inside src/lib\.rs.*Add solution/"):
        judge_of(tmp_path / "without", check, files | old, {})
    judge = judge_of(tmp_path / "with", check, files | old, new)
    assert judge.verdict(write(tmp_path / "work", files | new)).fault is None


def test_only_a_folder_within_the_task_marks_a_file_as_an_input(tmp_path):
    folder, test = tmp_path / "fixtures", "ok(add(1, 2) == 3);\n"
    write(folder, {"task.toml": "request = 'Fix.'\ncheck = 'false'\neditable = ['*']\n"})
    write(folder / "repo", {"tests/a.c": test, "tests/testdata/b.c": test})
    task = tasks.load(folder, tmp_path)
    assert control.applies(task)
    control.doom_tests(task, task.repo)
    assert (task.repo / "tests/a.c").read_text() != test
    assert (task.repo / "tests/testdata/b.c").read_text() == test
