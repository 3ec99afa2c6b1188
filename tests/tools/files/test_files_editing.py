import asyncio
import errno
import os
import subprocess

import pytest
from file_agent import KEY, FileAgent
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from events.blobs import blob_id
from events.values import Change
from tools.files import atomic
from tools.files.secrets import MASK
from tools.files.text import UTF8, plain, splice
from tools.history.store import Store


@pytest.fixture
def agent(tmp_path):
    return FileAgent(tmp_path / "ws")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nX\nb", b"a\r\nX\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nX\r\nb", b"a\r\nX\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", "c", "C", b"a\r\nb\nC\r\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nB", b"a\r\nb\nB\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nC", b"A\r\nb\nC\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"\xef\xbb\xbfuno\ndos\n", "uno", "UNO", b"\xef\xbb\xbfUNO\ndos\n"),
        (b"all:\n\techo a\nb:\n\techo b\n", "echo a", "echo z", b"all:\n\techo z\nb:\n\techo b\n"),
        (b"k=1\nz=2", "k=1", "k=3", b"k=3\nz=2"),
        (b"a\xf1o=1\n", "=1", "=2", b"a\xf1o=2\n"),
        ("a\r\nb".encode("utf-16"), "a\n", "ñ\n", "ñ\r\nb".encode("utf-16")),
    ],
)
def test_an_edit_changes_only_the_bytes_asked_for(agent, before, old, new, after):
    file = agent.knows("f", before)
    file.chmod(0o644)
    outcome = agent.call("editar", ruta="f", viejo=old, nuevo=new)
    assert file.read_bytes() == after
    assert outcome.changes == (Change("f", blob_id(before), blob_id(after), 0o100644, 0o100644),)
    assert (outcome.bodies, outcome.seen) == ([before, after], {"f": blob_id(after)})


pieces = st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r\n", b"\t", b"\xf1", "ñ".encode()]))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(pieces, pieces, pieces, st.text("ab\n\t"))
def test_no_edit_changes_a_byte_outside_its_match(head, match, tail, new):
    assume(match)
    head, match, tail = (b"".join(part) for part in (head, match, tail))
    start, size = (len(plain(UTF8.decode(part))) for part in (head, match))
    after = UTF8.encode(splice(UTF8.decode(head + match + tail), start, start + size, new))
    middle = after[len(head) : len(after) - len(tail)]
    assert after == head + middle + tail
    assert plain(middle.decode()) == new


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("ab\r\n"))
def test_writing_back_what_was_shown_changes_nothing(text):
    assume("\r\r\n" not in text)
    assert splice(text, 0, len(plain(text)), plain(text)) == text


def test_a_new_file_is_exactly_its_content_and_a_replaced_one_keeps_its_form(agent):
    agent.call("escribir", ruta="a/b/g", contenido="x")
    file = agent.knows("f", b"\xef\xbb\xbfa\r\nb\r\n")
    agent.call("escribir", ruta="f", contenido="c\nd\n")
    assert (agent.folder / "a/b/g").read_bytes() == b"x"
    assert file.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\n"


def test_a_file_in_another_encoding_is_never_mixed_with_utf8(agent):
    file = agent.knows("f", b"a\xf1o\n")
    assert "not UTF-8" in agent.call("editar", ruta="f", viejo="o", nuevo="ó").text
    assert "not UTF-8" in agent.call("escribir", ruta="f", contenido="a\ufffdos\n").text
    assert file.read_bytes() == b"a\xf1o\n"


def test_modes_stay_and_no_draft_is_left(agent):
    umask = os.umask(0o022)
    agent.knows("run.sh", "a").chmod(0o755)
    agent.knows("p.cfg", "a").chmod(0o600)
    agent.call("editar", ruta="run.sh", viejo="a", nuevo="b")
    agent.call("escribir", ruta="p.cfg", contenido="b")
    agent.call("escribir", ruta="new", contenido="b")
    os.umask(umask)
    files = {f.name: (f.read_text(), f.stat().st_mode & 0o777) for f in agent.folder.iterdir()}
    assert files == {"run.sh": ("b", 0o755), "p.cfg": ("b", 0o600), "new": ("b", 0o644)}


def test_symbolic_and_hard_links_stay(agent):
    file = agent.knows("f", "one long line")
    (agent.folder / "soft").symlink_to("f")
    (agent.folder / "hard").hardlink_to(file)
    agent.call("editar", ruta="soft", viejo=" long line", nuevo="!")
    assert (agent.folder / "soft").is_symlink()
    assert [f.read_text() for f in agent.folder.iterdir()] == ["one!"] * 3


@pytest.mark.parametrize(
    ("text", "old", "says"),
    [
        ("x=1\ny=0\nx=1\n", "x=1", "2 matches in f, at lines 1 and 3"),
        ("x=1\ny=0\nx=1\n", "y = 0", "nearest is line 2:\ny=0"),
        (
            "def f():\n\treturn 1\n",
            "def f():\n    return 1",
            "Line 2 is indented with 1 tab, and viejo",
        ),
        ("a=1 \nb=2\n", "a=1\nb=2", "Line 1 ends with 1 space"),
        ("a\rb\r", "a\nb", "end in CR alone"),
        ("x=1\n", "", "viejo is empty"),
        ("aaa", "aa", "2 matches"),
        ("a" * 1000, "a", "over 10 matches"),
        ("q", "q", "are the same"),
    ],
)
def test_anything_but_one_exact_match_is_an_error_that_says_so(agent, text, old, says):
    file = agent.knows("f", text)
    outcome = agent.call("editar", ruta="f", viejo=old, nuevo="q")
    assert outcome.error
    assert says in outcome.text
    assert file.read_bytes() == text.encode()


def test_a_secret_file_never_read_is_refused_with_no_word_of_its_content(agent):
    file = agent.put(".env", "hidden=1\n")
    refusal = "Error (function): .env exists and you have not read it. Read it first."
    assert agent.call("editar", ruta=".env", viejo="hidden=2", nuevo="x").text == refusal
    assert agent.call("escribir", ruta=".env", contenido="x").text == refusal
    assert file.read_text() == "hidden=1\n"


def test_a_write_from_an_old_read_is_refused_and_names_the_other_writer(agent):
    other = FileAgent(agent.folder, "Bruno", writers=agent.context.writers)
    file = agent.knows("f", "a=0\nb=0\n")
    other.call("leer", ruta="f")
    agent.call("editar", ruta="f", viejo="a=0", nuevo="a=1")
    refusal = other.call("escribir", ruta="f", contenido="a=0\nb=1\n")
    assert "f changed since you read it (Ana edited it)" in refusal.text
    other.call("leer", ruta="f")
    other.call("editar", ruta="f", viejo="b=0", nuevo="b=1")
    assert file.read_text() == "a=1\nb=1\n"


@pytest.mark.parametrize("before", ["old", None])
def test_what_the_user_saves_while_the_question_is_open_is_kept(agent, before):
    if before:
        agent.knows("f", before)
    plan = agent.plan("escribir", ruta="f", contenido="agent's")
    file = agent.put("f", "user's")
    assert "changed since" in agent.run("escribir", plan, ruta="f", contenido="agent's").text
    assert file.read_text() == "user's"


def test_what_the_user_saves_while_the_draft_is_synced_is_kept(agent, monkeypatch):
    file = agent.knows("f", "old")
    monkeypatch.setattr(os, "fsync", lambda _: file.write_text("user's"))
    assert "changed since" in agent.call("escribir", ruta="f", contenido="agent's").text
    assert [f.read_text() for f in agent.folder.iterdir()] == ["user's"]


def test_agents_that_edit_one_file_at_once_lose_no_edit(agent):
    file = agent.put("f", "a=0;b=0;")

    async def count(name):
        editor = FileAgent(agent.folder, name)
        for n in range(50):
            edit = {"ruta": "f", "viejo": f"{name}={n};", "nuevo": f"{name}={n + 1};"}
            while (outcome := await editor.calling("editar", **edit)).error:
                assert "Read it" in outcome.text
                await editor.calling("leer", ruta="f")

    async def both():
        await asyncio.gather(count("a"), count("b"))

    asyncio.run(both())
    assert file.read_text() == "a=50;b=50;"


class Crash(BaseException):
    pass


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("syncs", range(4))
def test_an_edit_lands_once_wherever_a_crash_falls(agent, monkeypatch, syncs, linked):
    file = agent.knows("f", "a\n")
    if linked:
        (agent.folder.parent / "twin").hardlink_to(file)
    edit = {"ruta": "f", "viejo": "a", "nuevo": "aa"}
    plan, left = agent.plan("editar", **edit), iter(range(syncs))

    def sync(_):
        if next(left, None) is None:
            raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        patch.setattr(os, "unlink", lambda *_, **__: None)  # a killed process tidies nothing
        try:
            agent.run("editar", plan, **edit)
        except Crash:
            assert file.read_text() in ("a\n", "aa\n")
    agent.context.resumed = True
    assert agent.run("editar", plan, **edit).changes == (plan.change,)
    assert [f.read_text() for f in agent.folder.iterdir()] == ["aa\n"]
    assert not Store(agent.context.home).missing([plan.change.before])  # for undo


def test_a_torn_write_to_a_hard_linked_file_is_finished_after_a_crash(agent):
    file = agent.knows("f", "old text")
    (agent.folder / "twin").hardlink_to(file)
    plan = agent.plan("escribir", ruta="f", contenido="new")
    agent.put(atomic._draft_name(agent.context.job), "new")
    file.write_text("new text")
    agent.context.resumed = True
    assert not agent.run("escribir", plan, ruta="f", contenido="new").error
    assert [f.read_text() for f in agent.folder.iterdir()] == ["new", "new"]


def test_a_full_disk_is_an_error_that_leaves_the_file_whole(agent, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent.knows("f", "old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in agent.call("escribir", ruta="f", contenido="new").text
    assert [f.read_text() for f in agent.folder.iterdir()] == ["old"]


def test_the_mask_is_never_written_and_the_text_around_it_can_be_edited(agent):
    file = agent.knows("cfg", f"key={KEY}\nn=1\n")
    assert agent.call("escribir", ruta="cfg", contenido=f"key={MASK}\nn=2\n").error
    assert agent.call("editar", ruta="cfg", viejo=f"key={MASK}", nuevo="").error
    assert KEY not in agent.plan("editar", ruta="cfg", viejo="n=1", nuevo="n=2").preview
    assert agent.call("editar", ruta="cfg", viejo="n=1", nuevo="n=2").bodies == []
    assert file.read_text() == f"key={KEY}\nn=2\n"
    assert not Store(agent.context.home).missing([blob_id(f"key={KEY}\nn=1\n".encode())])


def test_a_secret_file_shows_in_no_hint_preview_or_body(agent):
    file = agent.knows(".env", "DB=hunter2\nN=1\n")
    assert "hunter2" not in agent.call("editar", ruta=".env", viejo="DB=hunter3", nuevo="").text
    plan = agent.plan("editar", ruta=".env", viejo="N=1", nuevo="N=2")
    assert "hunter2" not in plan.preview
    assert plan.needs[0].guard == "secret"
    assert agent.run("editar", plan, ruta=".env", viejo="N=1", nuevo="N=2").bodies == []
    assert file.read_text() == "DB=hunter2\nN=2\n"


@pytest.mark.parametrize("line", [0, 2, 2500, 4998, 4999])
@pytest.mark.parametrize("end", ["", "\n"])
def test_the_preview_is_the_files_unified_diff(agent, line, end):
    file = agent.knows("f", "\n".join(f"<{n}>" for n in range(5000)) + end)
    plan = agent.plan("editar", ruta="f", viejo=f"<{line}>", nuevo="one\ntwo")
    assert plan.preview.startswith(f"--- a/f\n+++ b/f\n@@ -{max(1, line - 2)},")
    assert plan.preview.count("\n <") == min(3, line) + min(3, 4999 - line)
    subprocess.run(["git", "apply"], input=plan.preview.encode(), cwd=agent.folder, check=True)
    assert blob_id(file.read_bytes()) == plan.change.after


def test_files_that_must_not_be_replaced_are_refused_by_cause(agent):
    agent.knows("locked", "a").chmod(0o444)
    agent.put("big", b"x" * 10_000_001)
    agent.put("d/f", "")
    os.mkfifo(agent.folder / "pipe")
    causes = {"locked": "read-only", "big": "10,000,000", "d": "a folder", "pipe": "a pipe"}
    for name, cause in (causes | {"d/f/g": "is a file", "new/": "names a folder"}).items():
        assert cause in agent.call("escribir", ruta=name, contenido="x").text


@pytest.mark.parametrize("lines", [50, 500])
def test_a_file_is_replaced_only_once_all_of_it_was_read(tmp_path, lines):
    agent = FileAgent(tmp_path / "ws", max_output_bytes=1000)
    file = agent.put("f", "".join(f"line {n}\n" for n in range(lines)))

    def refusal():
        return agent.call("escribir", ruta="f", contenido="short").text

    agent.call("leer", ruta="f", lineas=10)
    agent.call("leer", ruta="f", desde=lines - 5)
    assert "read it to its end from desde=11" in refusal()
    assert not agent.call("editar", ruta="f", viejo="line 0", nuevo="zero").error
    assert "only part of f" in refusal() and file.read_text().count("\n") == lines
    for first in range(1, lines, 50):
        agent.call("leer", ruta="f", desde=first, lineas=50)
    agent.call("leer", ruta="f", lineas=1)
    assert (refusal(), file.read_text()) == ("Changed f, line 1.", "short")
