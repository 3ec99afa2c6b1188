import asyncio
import base64
import io
import os
import re
import tracemalloc

import pytest
from file_agent import KEY, FileAgent
from PIL import Image

from events.blobs import blob_id
from tools.files.secrets import MASK


@pytest.fixture
def agent(tmp_path):
    return FileAgent(tmp_path / "ws")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_text_reads_the_same_however_it_was_saved(agent, encoding, end):
    data = f"año:{end}\techo a{end}".encode(encoding)
    agent.put("f", data)
    outcome = agent.call("leer", ruta="f")
    assert (outcome.text, outcome.seen) == ("año:\n\techo a\n", {"f": blob_id(data)})


def test_bytes_that_are_not_utf8_are_marked_and_explained(agent):
    agent.put("f", b"a\xf1o\n")
    assert agent.call("leer", ruta="f").text.startswith("a\ufffdo\n\n[The file is not UTF-8")


def test_pages_follow_one_another_with_nothing_lost(agent):
    text = "".join(f"línea {n} {'ñ' * (n % 90)}\n" for n in range(1, 3001))
    agent.put("f", text)
    first, pages = 1, []
    while first:
        page = agent.call("leer", ruta="f", desde=first).text
        assert len(page.encode()) <= 30_000
        cut = re.search(rf"\[Cut: lines {first}-\d+ of 3000. Go on with desde=(\d+).\]$", page)
        pages.append(page[: cut.start()] if cut else page)
        first = cut and int(cut[1])
    assert len(pages) > 5
    assert "".join(pages) == text


def test_a_range_of_lines_is_given_and_one_past_the_end_is_explained(agent):
    agent.put("f", "a\nb\x0cb\nc\nd")
    assert agent.call("leer", ruta="f", desde=2, lineas=2).text == ("b\x0cb\nc\n[Lines 2-3 of 4.]")
    assert agent.call("leer", ruta="f", desde=4, lineas=10**30).text == "d"
    assert "the last line is 4" in agent.call("leer", ruta="f", desde=5).text


def test_a_huge_line_is_cut_and_the_cut_shows_no_part_of_a_secret(agent):
    agent.put("min.js", "x" * 29_740 + KEY + "x" * 5_000_000)
    text = agent.call("leer", ruta="min.js").text
    assert len(text.encode()) <= 30_000
    assert "was cut" in text
    assert "FAKE" not in text


def test_a_page_near_the_end_of_a_large_file_takes_little_memory(agent):
    agent.put("log", ("x" * 99 + "\n") * 300_000 + "last\n")
    tracemalloc.start()
    outcome = agent.call("leer", ruta="log", desde=300_001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (outcome.text, outcome.seen) == ("last\n", {"log": "large"})
    assert peak < 5_000_000


def test_a_secret_value_is_masked(agent):
    agent.put("cfg", f"key={KEY}\n")
    assert agent.call("leer", ruta="cfg").text == f"key={MASK}\n"


def test_a_folder_lists_its_entries_whatever_their_names(agent):
    agent.put("src/a.py", "")
    agent.put(os.fsdecode(b"b\xff"), "")
    assert agent.call("leer", ruta=".").text == "b\ufffd\nsrc/"


def test_nothing_to_show_is_said_in_words(agent):
    agent.put("f", "")
    agent.put("g", "\n\n")
    (agent.folder / "d").mkdir()
    texts = [agent.call("leer", ruta=name).text for name in "fgd"]
    assert texts == ["(empty file)", "\n\n(only blank space)", "(empty folder)"]


def test_what_is_not_text_is_refused_by_name_and_a_pipe_does_not_block(agent):
    os.mkfifo(agent.folder / "pipe")
    agent.put("bin", b"\x7fELF\0\0")
    causes = {"pipe": "a pipe", "bin": "binary", "no": "not exist", "bin/x": "not exist"}
    for name, cause in causes.items():
        outcome = agent.call("leer", ruta=name)
        assert outcome.error
        assert cause in outcome.text


def png(width, height):
    Image.new("RGB", (width, height), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_only_images_that_a_server_takes_reach_the_model(agent):
    agent.put("small.png", png(20, 10))
    agent.put("wide.png", png(9000, 100))
    agent.put("torn.png", png(200, 200)[:90])
    small, wide, torn = (agent.call("leer", ruta=f"{n}.png") for n in ("small", "wide", "torn"))
    assert wide.seen == {"wide.png": blob_id(png(9000, 100))}
    assert small.image.media_type == "image/png"
    assert base64.b64decode(small.image.data) == png(20, 10)
    assert Image.open(io.BytesIO(base64.b64decode(wide.image.data))).width == 1568
    assert (torn.error, torn.image) == (True, None)


def test_reads_leave_no_descriptor_open(agent):
    agent.put("d/f", "x")
    agent.put("d/big", "x\n" * 50_000)

    async def count_around_reads():
        before = len(os.listdir("/dev/fd"))
        for path in ("d", "d/f", "d/big", "d/no/f", "d/f/g"):
            await agent.calling("leer", ruta=path)
        return before, len(os.listdir("/dev/fd"))

    before, after = asyncio.run(count_around_reads())
    assert after == before
