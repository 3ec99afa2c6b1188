"""`delegar`, through the installed daemon."""

import json

from harness import call, error, held, reply_of, until


def delegating(model, *encargos):
    model.on("go", [call("delegar", encargo=e) for e in encargos], "parent's answer")


def test_a_subagent_starts_from_zero(orq, model):
    orq.write("AGENTS.md", "HOUSE RULES")
    orq.write("a.txt", "EARLIER READ")
    model.on("go", call("leer", ruta="a.txt"), call("delegar", encargo="find it"), "ok")
    model.on("find it", "found")
    assert orq.send("go, PARENT REQUEST")["status"] == "done"
    [first] = model.asked("find it")
    assert first.json["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "find it"}]}
    ]
    assert b"HOUSE RULES" not in first.data
    assert b"HOUSE RULES" in model.asked("go")[0].data


def test_only_the_final_text_returns_and_files_it_never_opened_are_flagged(orq, model):
    orq.write("read.py", "PRIVATE")
    orq.write("src/guessed.py", "")
    answer = "  See read.py:1, src/guessed.py:3 and nowhere.py.\n"
    delegating(model, "find it")
    model.on("find it", ["THINKING ALOUD", call("leer", ruta="read.py")], answer)
    sent = orq.send("go", "Ana")
    last = model.asked("go")[-1]
    assert last.results == [answer]
    assert b"PRIVATE" not in last.data and b"THINKING ALOUD" not in last.data
    assert orq.events(sent, "result_returned")[0]["unread"] == ["src/guessed.py"]
    assert "src/guessed.py" in orq.run("replay", "Ana").stdout.split("nowhere.py")[1]


def test_a_subagent_has_the_read_tools_and_no_others(orq, model):
    delegating(model, "find it")
    tries = [
        call("escribir", ruta="x", contenido="x"),
        call("ejecutar", comando="touch x"),
        call("delegar", encargo="deeper"),
    ]
    model.on("find it", tries, "nothing")
    orq.send("go", yes=True)
    last = model.asked("find it")[-1]
    assert last.tools == ["leer", "buscar"]
    assert all("does not exist" in result for result in last.results) and len(last.results) == 3
    assert not (orq.project / "x").exists()


def test_nobody_answers_a_subagent_even_under_yes(orq, model):
    orq.write(".env", "PASSWORD=hunter2")
    delegating(model, "find it")
    model.on("find it", call("leer", ruta=".env"), lambda request: request.results[0])
    sent = orq.send("go", yes=True)
    assert "Error (permission)" in model.asked("go")[-1].results[0]
    assert orq.events(sent, "question_asked") == []


def test_a_subagent_always_returns_and_its_parent_goes_on(orq, model):
    orq.write("a.txt", "a\nb\nc\nd\n")
    delegating(model, "endless", "silent", "broken")
    model.on("endless", lambda request: call("leer", ruta="a.txt", desde=request.turn + 1))
    model.on("silent", reply_of([]))
    model.on("broken", error(401, "bad key"))
    assert orq.send("go", subagent__max_turns=3)["text"] == "parent's answer"
    endless, silent, broken = model.asked("go")[-1].results
    assert "limit of 3 turns" in endless and "empty" in silent and "401" in broken
    assert ["last turn" in r.text for r in model.asked("endless")] == [False, False, True]


def test_dozens_run_at_once_on_their_own_model_and_stay_in_the_log(orq, model):
    slow = held("found")
    delegating(model, *(f"find it {n}" for n in range(30)))
    model.on("find it", slow)
    sent = orq.submit("go", "Ana", subagent__model="claude-haiku-4-5")
    until(lambda: len(model.asked("find it")) == 30)
    slow.release()
    assert orq.wait(sent)["status"] == "done"
    assert {r.json["model"] for r in model.asked("find it")} == {"claude-haiku-4-5"}
    assert list(orq.agents()) == ["Ana"]
    kept = json.loads(orq.run("replay", "Ana", "--agent", "Ana#30", "--messages").stdout)
    assert [message["role"] for message in kept] == ["user", "assistant"]


def test_parent_and_subagent_are_each_told_how_to_work(orq, model):
    delegating(model, "find it")
    model.on("find it", "found")
    orq.send("go")
    parent, subagent = str(model.asked("go")[0].body.tools), model.asked("find it")[0].system
    assert "files you will not edit" in parent and "knows only encargo" in parent
    assert "not what it does" in subagent and "about 100 words" in subagent
