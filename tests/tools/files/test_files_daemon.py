"""The file tools as an agent uses them, through a real daemon."""

import os

from harness import call, held

from tools.files.secrets import MASK


def test_an_agent_searches_reads_and_edits_and_a_new_file_has_the_usual_mode(orq, model):
    file = orq.project / "f"
    file.write_bytes(b"a\r\nb\r\n")
    model.on(
        "go",
        [call("buscar", patron="^b$"), call("leer", ruta="f")],
        [call("editar", ruta="f", viejo="a\nb", nuevo="a\nX\nb")],
        [call("editar", ruta="f", viejo="X", nuevo="Y"), call("escribir", ruta="g", contenido="x")],
        "done",
    )
    assert orq.send("go", yes=True)["status"] == "done"
    assert model.asked("go")[1].results == ["f:2:b", "a\nb\n"]
    assert file.read_bytes() == b"a\r\nY\r\nb\r\n"
    assert os.stat(orq.project / "g").st_mode == file.stat().st_mode


def test_a_file_that_the_user_changed_after_the_read_is_not_overwritten(orq, model):
    orq.write("f", "a=0\n")
    write = held(call("escribir", ruta="f", contenido="a=2\n"))
    model.on("go", call("leer", ruta="f"), write, "done")
    sent = orq.submit("go", yes=True)
    write.reached()
    orq.write("f", "a=1\n")
    write.release()
    orq.wait(sent)
    assert "changed since you read it" in model.asked("go")[-1].results[0]
    assert orq.read("f") == "a=1\n"


def test_the_key_in_a_file_reaches_neither_model_nor_log(orq, model):
    orq.write("cfg", f"key={model.key}\nn=1\n")
    model.on(
        "go",
        call("leer", ruta="cfg"),
        call("escribir", ruta="cfg", contenido=f"key={MASK}\n"),
        call("editar", ruta="cfg", viejo="n=1", nuevo="n=2"),
        "done",
    )
    orq.send("go", yes=True)
    assert orq.read("cfg") == f"key={model.key}\nn=2\n"
    assert model.asked("go")[1].results == [f"key={MASK}\nn=1\n"]
    logs = [file.read_bytes() for file in orq.home.folder.glob("events.db*")]
    assert logs
    assert model.key.encode() not in b"".join(logs)
