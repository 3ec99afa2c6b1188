"""Work that a release left in the middle goes on. fixtures/make_state.py says what it left."""

import json
from pathlib import Path

import pytest
import released
from folders import files, sh
from harness import call, needs

NINE_LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"


@pytest.fixture(params=["0.1.0"])
def shop(request, mortal, model):
    """Today's daemon on that release's state. Every session is verified when the test ends."""
    needs("bwrap")
    root = mortal.home.folder.parent
    released.unpack(request.param, root, mortal.env)
    mortal.project = root / "shop"
    mortal.files_at_start = files(mortal.project)
    model.strict = False  # this server has not seen how the conversations began
    mortal.start()
    yield mortal
    assert all("does not extend" in fault for fault in model.faults), model.faults


def echo(request):
    return request.results[-1]


def folder_of(orq, agent):
    return Path(orq.agents()[agent]["folder"])


def test_a_start_changes_no_file_and_every_session_verifies(shop, model):
    states = {name: view["state"] for name, view in shop.agents().items()}
    resting = dict.fromkeys(("Ana", "Carla", "Diego", "Eva", "Twin"), "idle")
    assert states == resting | {"Pablo": "waiting", "Quim": "asking", "Rosa": "asking"}
    assert "is intact" in shop.run("replay", "Ana", "--verify").stdout
    assert "sed -i" in shop.run("replay", "Carla").stdout
    assert files(shop.project) == shop.files_at_start and not model.requests


def test_an_open_command_runs_once_and_the_queue_and_saved_rules_still_hold(shop, model):
    model.on("ask me", "unreached", "asked")
    model.on("and then", call("ejecutar", comando="touch saved.txt"), "unasked")
    (shop.project / "saved.txt").unlink()
    [question] = [question for question in shop.questions() if question["agent"] == "Quim"]
    assert "echo ran >> ran.txt" in question["preview"]
    shop.run("answer", question["id"], "yes")
    results = [shop.wait({"session": question["session"], "request": n}) for n in (2, 3)]
    assert [result["text"] for result in results] == ["asked", "unasked"]
    assert shop.read("ran.txt") == "ran\n" and shop.read("saved.txt") == ""
    assert b"remember" in model.asked("and then")[0].data
    shop.post("/agents/undo", agent="Quim", request=2, yes=True)
    assert not (shop.project / "ran.txt").exists()


def test_an_isolated_colleagues_open_edit_lands_wakes_its_parent_and_is_integrated(shop, model):
    model.on("change the price", "unreached", "changed")
    model.on("reprice", "unreached", "unreached", "repriced")
    [question] = [question for question in shop.questions() if question["agent"] == "Rosa"]
    shop.answer("yes", question)
    assert shop.wait({"session": question["session"], "request": 1})["text"] == "repriced"
    changed = NINE_LINES.replace("5", "five")
    assert shop.git("show", f"{shop.agents()['Rosa']['branch']}:price.txt") == changed
    assert shop.read("price.txt") == NINE_LINES
    shop.act("integrate", "Rosa")
    assert shop.read("price.txt") == changed


def test_a_commands_changes_are_shown_undone_and_brought_back(shop):
    patch = shop.run("diff", "Carla").stdout
    assert all(text in patch for text in ("+one", "-keep me", "new/made.bin", "+new"))
    shop.write("list.txt", shop.read("list.txt").replace("9", "later"))
    before = files(shop.project)
    shop.run("undo", "Carla", "--yes")
    after = files(shop.project)
    assert before.keys() - after.keys() == {"link", "new/made.bin"}
    assert shop.read("list.txt") == NINE_LINES.replace("9", "later")
    assert shop.read("gone.txt") == "keep me\n" and shop.read("dos.txt") == "old\r\nline\r\n"
    assert before["run.sh"][0] & 0o100 and not after["run.sh"][0] & 0o100
    assert all(after[path] == before[path] for path in ("mine.txt", "build/out", "cart.txt"))
    assert shop.post("/agents/undo", agent="Carla", yes=True)["redone"]
    assert files(shop.project) == before
    assert shop.post("/agents/undo", agent="Diego")["redone"]  # the release had undone it
    assert shop.read("draft.txt") == "draft\n"


def test_a_worktree_goes_on_and_a_second_integration_brings_all_that_the_project_lacks(shop, model):
    command = "cat eva.txt > third.txt && git log --format=%s && git status --short"
    model.on("third part", call("ejecutar", comando=command), echo)
    said = shop.send("third part", "Eva", yes=True)["text"]
    assert "Eva: second half" in said and "?? third.txt" in said and "cart.txt" not in said
    shop.post("/agents/undo", agent="Ana", request=1)  # the first integration
    assert shop.read("cart.txt") == NINE_LINES
    before = files(shop.project)
    shop.run("integrate", "Eva")
    assert files(shop.project).keys() - before.keys() == {"eva.txt", "third.txt", "by-hand.txt"}
    assert shop.read("cart.txt") == NINE_LINES.replace("1", "one").replace("9", "nine")
    assert shop.read("third.txt") == "eva\n" and shop.read("by-hand.txt") == "by hand\n"
    assert shop.git("log", "--format=%s", "main") == "Start\n"
    sh(shop.project, "git fsck --strict")


def test_an_old_fork_goes_on_and_a_new_one_finds_the_files_of_an_old_moment(shop, model):
    model.on("twin task", call("escribir", ruta="twin.txt", contenido="twin\n"), "ok")
    shop.send("twin task", "Twin", yes=True)
    before = files(shop.project)
    shop.act("integrate", "Twin")
    assert files(shop.project) == before | {"twin.txt": files(shop.project)["twin.txt"]}
    session = shop.agents()["Carla"]["session"]
    shop.post("/forks", session=session, at=shop.events(session)[-1]["seq"], name="Late")
    then = folder_of(shop, "Late")
    assert (then / "new/made.bin").read_bytes() == b"\0\xff" and not (then / "gone.txt").exists()
    assert (then / "cart.txt").read_text() == NINE_LINES
    assert (then / "dos.txt").read_bytes() == b"new\r\nline\r\n"


def test_a_worktree_of_a_project_without_git_is_integrated(shop):
    notes = shop.project.with_name("notes")
    shop.run("integrate", "Olga", cwd=notes)
    assert files(notes).keys() == {"plain.txt", "note.txt"}
    assert (notes / "note.txt").read_text() == "note\n"


def test_forgetting_one_session_leaves_the_others_their_history(shop):
    shop.run("forget", "Diego", "--yes")
    shop.post("/agents/undo", agent="Carla", yes=True)
    assert shop.read("gone.txt") == "keep me\n" and len(shop.questions()) == 2


def test_an_agent_of_the_release_goes_on_with_its_own_tools_and_prefix(shop, model):
    [opened] = shop.events(shop.agents()["Carla"]["session"], "agent_opened")
    with shop.daemon.read() as reader:
        stored = json.loads(reader.body(opened["profile"]["prompt"]["body"]))
    before = shop.json("replay", "Carla", "--messages")
    calls = [
        call("preguntar", pregunta="May I?"),
        call("leer", ruta="list.txt"),
        call("editar", ruta="list.txt", viejo="9", nuevo="nine"),
    ]
    model.on("carry on", calls, "Over.")
    assert shop.send("carry on", "Carla", yes=True)["text"] == "Over."
    first, second = model.asked("carry on")
    assert first.body.tools == stored["tools"] and "preguntar" not in first.tools
    assert first.system.startswith("\n\n".join(block["text"] for block in stored["system"]))
    assert first.json["messages"][: len(before)] == before
    assert "does not exist" in second.results[0] and "nine" in shop.read("list.txt")


def test_land_why_search_and_bisect_read_the_releases_work(shop):
    assert "Carla" in {hit["agent"] for hit in shop.json("search", "sed")}
    assert shop.json("why", "list.txt:1")["author"]["agent"] == "Carla"
    assert shop.json("why", "list.txt:2")["author"] is None
    found = shop.json("bisect", "Carla", "--check", "test -e gone.txt")
    assert "sed -i" in found["step"]["subject"]
    for agent, paths in (("Carla", {"list.txt", "new/made.bin"}), ("Eva", {"cart.txt", "eva.txt"})):
        shop.run("land", agent, "--branch", f"by-{agent}", "--check", "test ! -e mine.txt")
        assert paths <= set(shop.git("diff", "--name-only", "main", f"by-{agent}").split())
    assert shop.git("show", "by-Carla:list.txt") == NINE_LINES.replace("1", "one")
    assert files(shop.project) == shop.files_at_start
    sh(shop.project, "git fsck --strict")
