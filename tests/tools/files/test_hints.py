"""What the file tools say so that the next call is right, and what they must not say."""

import pytest
from file_agent import KEY, FileAgent

from tools.dialects import translate
from tools.editar import Editar
from tools.sandbox import bwrap

CODE = (
    "def total(cart):\n    sum = 0\n\n    for item in cart:\n        sum += item\n    return sum\n"
)


@pytest.fixture
def agent(tmp_path):
    return FileAgent(tmp_path / "project", deny=("leer(private/**)",), agent="s-Ana")


def edit(agent, path, old, new="CHANGED", **more):
    return agent.call("editar", ruta=path, viejo=old, nuevo=new, **more).text


def test_an_edit_needs_no_read_and_does_not_count_as_one(agent):
    agent.put("a.py", CODE)
    assert edit(agent, "a.py", "sum = 0", "sum = 1") == "Changed a.py, line 2."
    assert "read only part" in agent.call("escribir", ruta="a.py", contenido="x").text
    agent.knows("b", "one\n").write_text("one\ntwo\n")
    assert edit(agent, "b", "one") == "Changed b, line 1."
    assert "read only part" in agent.call("escribir", ruta="b", contenido="x").text


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_todas_replaces_every_match_and_keeps_the_line_ends(agent, end):
    file = agent.put("f", "a\nb\nx\ny\na\nb\n".replace("\n", end))
    assert "or set todas" in edit(agent, "f", "a\nb")
    assert edit(agent, "f", "a\nb", "c\n\\1", todas=True) == "Changed f, lines 1-2, 5-6."
    assert file.read_bytes() == "c\n\\1\nx\ny\nc\n\\1\n".replace("\n", end).encode()


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [
        ("a.py", CODE, "cart):", "cart:"),
        ("a.json", '{"a": 1}', "1", "1,"),
        ("a.toml", "a = 1\n", "1", "one"),
        ("a.js", "f(1);\n", "1", "(1"),
        ("a.ts", "let a: number = 1;\n", "1", "[1"),
        ("a.tsx", "let a = <b>{1}</b>;\n", "1", "{1"),
        ("a.go", "package a\nvar b = 1\n", "1", "(1"),
        ("a.rs", "fn a() { b(1); }\n", "1", "(1"),
        ("a.yml", "a: 1\n", "1", "[1"),
    ],
)
def test_an_edit_says_when_it_is_the_one_that_breaks_a_file(agent, path, text, old, new):
    agent.put(path, text)
    assert "no longer parses" in edit(agent, path, old, new)
    assert "parse" not in edit(agent, path, new, f"{new} ")


@pytest.mark.parametrize(
    ("text", "old", "says"),
    [
        (CODE, "    sum = 0\n    for item in cart:\n", "lacks the blank line 3."),
        (CODE, "in cart:\n\n        sum += item", "has a blank line before line 5"),
        (
            CODE.replace("= 0", "=\xa00"),
            "sum = 0",
            "U+00A0 (NO-BREAK SPACE) where viejo has a plain",
        ),
        (CODE, "  for item in cart:\n    sum += item", "8 spaces, and viejo's with 4 spaces"),
        (CODE, "    for item in carts:", "Line 4 has 'em in cart:' where viejo has 'em in carts:'"),
        (CODE.replace("return sum", "CHANGED"), "return sum", "nuevo is there already, at line 6"),
    ],
)
def test_a_miss_names_what_differs(agent, text, old, says):
    agent.put("f", text)
    assert says in edit(agent, "f", old)


def test_the_block_that_a_miss_shows_can_be_sent_as_it_is(agent):
    agent.put("f", "import os\n\n" + CODE + "\nprint(1)\n")
    block = edit(agent, "f", CODE.replace("\n\n", "\n")).partition("lines 3-8:\n")[2]
    assert block == CODE.rstrip() and edit(agent, "f", block).startswith("Changed")


def test_a_missing_path_suggests_near_ones(agent):
    agent.put("src/shop/cart.py", "x")
    for outcome in (
        agent.call("leer", ruta="cart.py"),
        agent.call("buscar", patron="x", ruta="src/shop/carts.py"),
        agent.call("editar", ruta="shop/Cart.py", viejo="x", nuevo="y"),
    ):
        assert outcome.error and "Did you mean src/shop/cart.py?" in outcome.text


def test_no_hint_or_list_shows_what_is_secret_or_denied(agent):
    agent.put("private/salaries.txt", "Ana 9000\n")
    agent.put("deploy/server.pem", "PRIVATE")
    agent.put("a", f"token = {KEY}\n")
    (agent.folder / "link").symlink_to("private")
    said = [
        *(edit(agent, path, "Ana 9") for path in ("private/salaries.txt", "link/salaries.txt")),
        *(agent.call("leer", ruta=path).text for path in ("salary.txt", "server.pm")),
        agent.call("buscar").text,
        edit(agent, "a", "token = FAKE-KEY-12345x"),
    ]
    assert all("denies reading" in text for text in said[:2])
    assert not any(word in " ".join(said[2:]) for word in ("salaries", "server.pem", KEY))


def test_a_search_takes_a_glob_context_and_names_only(agent):
    for path in ("a.py", "src/b.py", "src/c.js", "src/d.txt", "made.py"):
        agent.put(path, "one\nhit\nthree\nfour\nfive\nhit\n")
    agent.put(".gitignore", "made.py\n")

    def search(**arguments):
        return agent.call("buscar", **arguments).text.split("\n")

    assert search(glob="*.py") == ["a.py", "src/b.py"]
    assert "made.py" not in search(glob="*")
    assert search(patron="hit", glob="src/*.{js,txt}", solo_rutas=True) == ["src/c.js", "src/d.txt"]
    assert search(ruta="src", glob="!*.py") == ["src/c.js", "src/d.txt"]
    assert search(patron="hit", ruta="a.py", contexto=1) == [
        *("a.py-1-one", "2:hit", "3-three", "--", "a.py-5-five", "6:hit")
    ]


def test_a_subagent_reads_numbered_lines(agent):
    agent.context.numbered = True
    agent.put("f", "a\r\nb\r\nc\r\n")
    assert agent.call("leer", ruta="f", desde=2).text == "2\tb\n3\tc\n"


def test_opened_folders_are_reached_under_the_same_rules(agent, tmp_path):
    docs, data = tmp_path / "docs", tmp_path / "data"
    for path in ("a.md", ".env", "private/b.md", ".ssh/config"):
        (docs / path).parent.mkdir(parents=True, exist_ok=True)
        (docs / path).write_text("word")
    data.mkdir()
    (docs / "out").symlink_to(agent.put("../other/c", "word"))
    context = agent.context
    context.readable, context.writable, context.env = (
        (str(docs),),
        (str(data),),
        {"HOME": str(docs)},
    )
    assert agent.call("leer", ruta="~/a.md").text == "word"
    assert agent.call("buscar", patron="word", ruta=str(docs)).text == f"{docs}/a.md:1:word"
    assert agent.plan("leer", ruta=f"{docs}/.env").needs[0].guard == "secret"
    assert "private/b.md" in agent.plan("leer", ruta=f"{docs}/private/b.md").needs[0].aliases
    assert "logins" in agent.call("leer", ruta=f"{docs}/.ssh/config").text
    assert "leads outside" in agent.call("leer", ruta=f"{docs}/out").text
    assert "only for reading" in edit(agent, f"{docs}/a.md", "word")
    assert agent.plan("escribir", ruta=f"{data}/n", contenido="x").needs[0].guard == "unkept"
    written = agent.call("escribir", ruta=f"{data}/n", contenido="x")
    assert (data / "n").read_text() == "x" and not written.changes


def test_a_value_of_a_secret_file_shows_in_no_hint_or_preview_of_another_file(agent):
    agent.put(".env", "DB_PASSWORD=hunter2hunter2xyzzy\n")
    agent.put("conf.py", "host = 'a'\nurl = 'hunter2hunter2xyzzy'\n")
    for old in ("host = 'a'\nurl = 'x'", "url = 'hunter2hunter2Q'"):
        hint = edit(agent, "conf.py", old)
        assert "viejo is not in" in hint and "xyzzy" not in hint
    preview = agent.plan("editar", ruta="conf.py", viejo="'a'", nuevo="'b'").preview
    assert "url = " in preview and "xyzzy" not in preview


def test_a_miss_quotes_nothing_of_a_file_that_asks_before_it_is_read(tmp_path):
    agent = FileAgent(tmp_path / "project", ask=("leer(pay/**)",))
    for path in ("pay/a.txt", "open/a.txt"):
        agent.put(path, "salary 9000\n")
    assert "9000" not in edit(agent, "pay/a.txt", "salary 1")
    assert "9000" in edit(agent, "open/a.txt", "salary 1")


def test_a_denied_folder_is_not_suggested(agent):
    agent.put("private/a.txt", "x")
    assert "private" not in agent.call("leer", ruta="privat").text


def test_without_a_sandbox_tmp_is_refused_and_the_agents_own_folder_is_named(agent, monkeypatch):
    monkeypatch.setattr(bwrap, "has_worked", lambda: False)
    monkeypatch.setattr(bwrap, "problem", lambda: "none here")
    refused = agent.call("escribir", ruta="/tmp/try.txt", contenido="x")
    assert refused.error and f"your own {agent.context.home}/tmp/s-Ana" in refused.text


def test_several_edits_in_one_call_land_together_or_not_at_all(agent):
    def multi_edit(*pairs):
        edits = [{"old_string": old, "new_string": new} for old, new in pairs]
        offered = {"editar": Editar.model_fields}
        name, given = translate("MultiEdit", {"file_path": "a", "edits": edits}, offered)
        return agent.call(name, **given).text

    file = agent.put("a", "one\r\ntwo\r\n")
    assert "No edit was made, because number 2 failed" in multi_edit(("one", "1"), ("six", "6"))
    assert file.read_bytes() == b"one\r\ntwo\r\n"
    assert multi_edit(("one", "1"), ("1\ntwo", "1\n2")) == "Changed a, lines 1-2."
    assert file.read_bytes() == b"1\r\n2\r\n"


def test_a_search_for_a_files_name_points_to_the_files_that_may_be_read(agent):
    for path in ("src/cart.py", "private/cart.py"):
        agent.put(path, CODE)
    assert agent.call("buscar", patron="cart.py").text.endswith("leer reads them: src/cart.py")
