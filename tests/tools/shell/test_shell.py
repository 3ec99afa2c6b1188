import subprocess

import pytest
from commands import Shop, terms
from hypothesis import example, given, settings
from hypothesis import strategies as st

from events.values import Plan
from orchestrator.rules.permitting.permissions import judge
from tools.sandbox import bwrap
from tools.shell.needs import needs_of


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shell"))


def verdict(line, folder="/nowhere", **rules):
    return judge(Plan(needs_of(line, folder, False, True)), terms(**rules))


def wrong(lines, expected, **rules):
    return [line for line in lines if verdict(line, **rules).decision != expected]


def test_read_only_commands_run_unasked():
    lines = [
        *("ls", "git status", "git -C sub --no-pager log --grep commit", "git stash list"),
        *("cd src && grep -rn 'a|b' . | sort | uniq -c | head -5", "ls 2>&1 >/dev/null"),
        *('for f in *.py; do wc -l "$f"; done', "find . -name '*.py'", "sed -n 1,5p a"),
        *("[ -f a ] && cat a", "cat <<'E'\n$(rm a) `rm b`\nE", "ls \\\n  -l", 'echo "${HOME}"'),
        *("git diff HEAD~1 -- a", "echo $(pwd) # rm a", "git branch -a", "cat < a", "ls\nls\n"),
        *('[ -f "$f" ] && date', "test -d a", "sed -n '/^def a/,/^def/p' a", "ls | xargs wc -l"),
        *("git config --get user.name", "git reflog -5", "printf '%s' a | jq ."),
    ]
    assert wrong(lines, "allow") == []


def test_a_read_only_name_that_writes_or_starts_something_asks():
    lines = [
        *("ls > f", "ls &>> f", "ls >& f", "> f", "find . -delete", "find . -exec rm {} +"),
        *("sort -uo f a", "uniq a b", "git diff --output=f", "git -c a=b log", "git branch x"),
        *("rg --pre x a", "sed -n '1w f' a", "./ls", "PATH=. ls", "PATH=.; ls", "find . $X"),
        *("for PATH in .; do ls; done", "find . 2>/dev/null -delete", "find . -{delete,}"),
        *("[ a > f ]", "ls() { :; }", "echo $((x))", "echo ${x@P}", "cat < /dev/tcp/a/1", "# a"),
        *("ls | xargs rm", "xargs -I cat rm", "git config a.b c", "printf -v PATH .; ls"),
        *("sed -n '/a/w f' a", "sed -n 1p -i a", "git reflog expire", '[ "$a" "$b" ]'),
    ]
    assert wrong(lines, "ask") == []


def test_every_part_of_a_line_must_be_allowed():
    hidden = [
        *("pytest; rm a", "pytest && rm a", "pytest | rm a", "pytest & rm a", "pytest $(rm a)"),
        *("pytest `rm a`", "pytest <(rm a)", "pytest\nrm a", "pytest\n\\\nrm a", "pytest\n\\rm a"),
        *("pytest ${x:-`rm a`}", "pytest <<E\n`rm a`\nE", "pytest <<E && rm a\nx\nE", "pytest '"),
        *("pytest > out", "LD_PRELOAD=x pytest", "pytest-x", "pytest" + " " * 999 + "\n\\\nrm a"),
    ]
    assert wrong(hidden, "ask", allow=("ejecutar(pytest *)",)) == []
    fine = ["pytest", "cd t && pytest  -q 2>&1 | tail -3", "pytest -k 'a; rm b'"]
    fine.append("pytest -k \"$(cat <<'EOF'\nIt's (a) `b`\nEOF\n)\"")
    assert wrong(fine, "allow", allow=("ejecutar(pytest *)",)) == []
    assert wrong(hidden, "allow", yes=True) == []


def test_a_deny_rule_sees_through_everyday_spellings():
    lines = [
        *("git -C . commit -m x", "A=1 git commit", "git  commit", "/usr/bin/git 'commit'"),
        *("git -c a=b --no-pager commit", "env A=1 timeout 5 git commit", "\\git commit"),
        *(
            "bash -lc 'ls; git commit'",
            "eval git commit",
            "ls | xargs git commit",
            "uv run git commit",
        ),
        *("git >/dev/null commit", "f() { git commit; }; f", "git com\\\nmit", "(git commit)"),
    ]
    rules = {"allow": ("ejecutar(git *)",), "deny": ("ejecutar(git commit *)",)}
    assert wrong(lines, "deny", **rules) == []
    assert wrong(["git log --grep commit", "git -C commit add commit"], "allow", **rules) == []
    assert wrong(["npm --prefix a publish"], "deny", deny=("ejecutar(npm publish *)",)) == []


def test_git_commands_that_discard_work_need_a_rule_that_names_them():
    lines = [
        *(
            "git stash",
            "git stash -u",
            "git -C . reset --hard",
            "git checkout -- .",
            "git clean -fd",
        ),
        *("git restore a", "git restore --staged --worktree a", "git push -f", "git branch -D x"),
        *("sh -c 'git stash'", "time git stash drop", "git switch -f x", "((1)); git stash"),
    ]
    assert wrong(lines, "ask", yes=True, allow=("run", "ejecutar(git *)", "ejecutar(*)")) == []
    harmless = ["git reset a", "git restore --staged a", "git checkout -b x", "git clean -n"]
    harmless += ["git stash pop", "git commit -m 'git stash'", "git push origin fix-f"]
    assert wrong(harmless, "allow", yes=True) == []
    named = ("ejecutar(git stash *)", "ejecutar(git reset --hard *)")
    assert wrong(["git stash", "git reset --hard HEAD"], "allow", allow=named) == []


def test_git_checkout_asks_only_where_it_may_name_a_file(shop):
    shop.host("mkdir -p sub; touch sub/b")
    rules = {"yes": True, "folder": str(shop.project)}
    branches = [
        "git checkout main",
        "git checkout -q fix/a",
        "git checkout -qb x",
        "git checkout -",
    ]
    assert wrong(branches, "allow", **rules) == []
    files = ["git checkout a.txt", "cd sub; git checkout b", "git -C sub checkout b"]
    files += ["cd $X; git checkout b", "git checkout '*.txt'", "git checkout main a.txt"]
    assert wrong(files, "ask", **rules) == []


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("pytest -q | tail", ["ejecutar(pytest *)"]),
        ("git add a && npm run build", ["ejecutar(git add *)", "ejecutar(npm run build *)"]),
        ("A=1 python -m pytest -x", ["ejecutar(A=1 python -m pytest *)"]),
        ("python -c 'print(1)'", ["ejecutar(python -c 'print(1)')"]),
        ("rm *.pyc", ["ejecutar(rm \\*.pyc)"]),
        ("git reset a", ["ejecutar(git reset a)"]),
        ("git -C x stash", ["ejecutar(git -C x stash)"]),
        ("ls > 'o ut'", ["escribir(/o\\ ut)"]),
    ],
)
def test_always_saves_a_narrow_rule_that_allows_the_line(line, rules):
    assert list(verdict(line).rules) == rules
    assert verdict(line, allow=tuple(rules)).decision == "allow"


def test_a_redirection_is_a_change_to_the_file_that_it_really_reaches(tmp_path):
    (tmp_path / "link").symlink_to("db")
    lines = ["ls > db/a", "ls >> ./x/../db/a", "cd db; ls > a", "ls > link/a", "sh -c 'ls >db/a'"]
    assert wrong(lines, "deny", folder=str(tmp_path), yes=True, deny=("editar(db/**)",)) == []
    assert wrong(["ls > out/a"], "allow", allow=("escribir(out/**)",)) == []
    assert wrong(["cd $X; ls > out/a", "ls > out/$X"], "ask", allow=("escribir(out/**)",)) == []
    assert wrong(["echo A=1 >> .env"], "ask", yes=True) == []


def test_the_network_needs_a_yes_or_a_rule_of_its_own(shop):
    asked = shop.verdict("npm install | tail", red=True, yes=True)
    assert (asked.rules, asked.why) == (("red(npm install *)",), "it needs the network")
    assert shop.verdict("npm install x", red=True, yes=True, allow=asked.rules).decision == "allow"
    assert shop.verdict("npm install; a", red=True, yes=True, allow=asked.rules).decision == "ask"
    assert shop.verdict("ls", red=True).decision == "ask"


def test_with_no_sandbox_every_command_asks_unless_the_user_turned_it_off(shop, monkeypatch):
    monkeypatch.setattr(bwrap, "problem", lambda: "none here")
    shop.host("echo A=1 > .env")
    assert shop.verdict("ls", yes=True, allow=("run",)).why == "there is no OS sandbox here"
    assert shop.verdict("ls", sandbox=False).decision == "allow"
    assert shop.verdict("grep -r A .", sandbox=False).decision == "ask"
    assert shop.verdict("cat a.txt", sandbox=False, yes=True).decision == "allow"
    assert shop.verdict("cat .env", sandbox=False, yes=True).rules == ("leer(/.env)",)


NOISE = [
    *("good", "bad", " ", " ", "\n", ";", "&&", "|", "&", "'", '"', "`", "$(", "(", ")", "\\"),
    *("\\\n", "#", "{ ", " }", "${x:-", "}", "<<E", "<<'E'", "\nE\n", "<(", "$", "=", "!", "\t"),
    *("$'", "<<<", "x", " >", "2>&1", "[", "]", "-", "\r", "$x", "<<-E", "\n\tE", " bad", "*"),
]
FRAMES = [
    *("@; @", "@ | @", "@ && @", "@\n@", "(@)", "{ @; }", "good $(@)", "good `@`", 'good "$(@)"'),
    *("good <(@)", "good '@'", 'good "@"', "good # @", "good <<E\n@\nE", "good <<'E'\n@\nE"),
    *("if @; then @; fi", "good <<E | @\nx\nE", "good ${x:-@}", "good <<< @", "good \\@", "! @"),
]
scraps = st.lists(st.sampled_from(NOISE), max_size=5).map("".join)
lines = st.recursive(
    st.sampled_from(["good", "bad", "`bad`", "$(bad)"]) | scraps.map("good ".__add__),
    lambda inner: st.builds(
        lambda frame, a, b: frame.replace("@", a, 1).replace("@", b),
        *(st.sampled_from(FRAMES), inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=settings.default.max_examples * 6)
@given(lines)
@example("good\n\\\nbad")
@example("good\n\\bad")
@example("good ${x:-`bad`}")
@example("good <<E\n`bad`\nE")
def test_no_line_is_allowed_unless_every_command_that_bash_runs_in_it_is(shop, line):
    if verdict(line, allow=("ejecutar(good *)",)).decision != "allow":
        return
    (folder := shop.root / "empty").mkdir(exist_ok=True)
    spy = 'good() { :; }; command_not_found_handle() { echo "RAN $1" >&9; }; exec 9>&1 >&2; '
    ran = subprocess.run(
        [bwrap.program("bash"), "-c", spy + 'eval "$1"; wait', "bash", line],
        cwd=folder,
        env={"PATH": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert ran.stdout == b""
    assert list(folder.iterdir()) == []
