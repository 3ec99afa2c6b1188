"""`orq search`, and the indexes beside the log."""

import secrets

from harness import call


def hits(orq, *words):
    return [(hit["kind"], hit["excerpt"]) for hit in orq.json("search", *words, status=None)]


def test_it_finds_what_was_asked_said_run_and_printed_in_any_project(orq):
    mark = f"m{secrets.token_hex(4)}"
    orq.write("a.txt", f"{mark} timeouts\x1b[2J\n")
    steps = call("leer", ruta="a.txt"), call("ejecutar", comando=f"true {mark} parse_args")
    orq.model.on(f"{mark} the Café retries", *steps, f"{mark} 修正了登录错误")
    orq.send(f"{mark} the Café retries", "Ana", yes=True)

    assert [kind for kind, _ in hits(orq, mark)] == ["reply", "request", "call"]
    assert hits(orq, mark, "cafe", "RETRY") == [("request", f"{mark} the Café retries")]
    assert hits(orq, mark, "登录") == [("reply", f"{mark} 修正了登录错误")]
    assert hits(orq, f'"{mark} parse_args"')[0][0] == "call"
    assert not hits(orq, f'"parse_args {mark}"')
    assert "timeouts\\x1b[2J" in orq.run("search", mark, "time*").stdout
    other = orq.other()
    assert f"in {orq.name}" in other.run("search", mark).stdout
    other.run("search", mark, "--here", status=1)
    for operator in ("OR", "NEAR(a", 'a"b', "text:x", "^x"):
        assert "No conversation" in orq.run("search", mark, operator, status=1).stderr
    assert "letters and digits" in orq.run("search", "++", status=2).stderr


def test_an_index_catches_up_rebuilds_itself_and_is_forgotten(mortal):
    orq = mortal
    orq.write(".env", "NOTE=zyxreadsecret\n")
    orq.model.on("quokka", call("escribir", ruta="quokka.txt", contenido="hi\n"), "done")
    first = orq.send("quokka", "Ana", yes=True)
    assert not orq.home.indexes.exists()
    assert hits(orq, "quokka")
    orq.run("why", "quokka.txt:1")
    write = call("escribir", ruta="b.env", contenido="NOTE=zyxwritesecret\n")
    append = call("ejecutar", comando="echo MORE=zyxshellsecret >> b.env")
    orq.model.on("wombat", call("leer", ruta=".env"), write, append, "done")
    sent = orq.submit("wombat", "Bea", yes=True)
    while orq.wait(sent)["status"] == "waiting":
        orq.answer("yes")
    assert "zyxreadsecret" in str(orq.events(sent))
    assert hits(orq, "wombat")
    assert not hits(orq, "zyx*")

    for damage in (b"", b"no database" * 100):
        for index in orq.home.indexes.glob("*.db"):
            index.write_bytes(damage)
        assert hits(orq, "wombat")
        assert "Ana wrote it" in orq.run("why", "quokka.txt:1").stdout

    orq.run("forget", "Ana", "--yes")
    for file in filter(lambda path: path.is_file(), orq.home.folder.rglob("*")):
        assert first["session"].encode() not in file.read_bytes(), file
    assert not orq.home.indexes.exists()
    assert not hits(orq, "quokka")
    assert hits(orq, "wombat")
