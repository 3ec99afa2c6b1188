"""A name means the same session to every command, whether or not it asks the daemon."""

from harness import call, held

from events.log import find


def meant(orq, name, tmp_path):
    """The sessions that the daemon and a command without it take `name` for."""
    (file := tmp_path / "exported").unlink(missing_ok=True)
    exported = orq.json("export", name, file)["session"]
    return {exported, orq.get(f"/sessions/{name}")["summary"]["session"]}


def test_last_is_the_session_with_the_newest_event_also_while_it_works(orq, model, tmp_path):
    first, second = held(call("buscar", patron="x")), held("done")
    model.on("slow", first, second)
    model.on("quick", "done")
    busy = orq.submit("slow", "Ana")
    first.reached()
    idle = orq.send("quick", "Bruno")
    assert meant(orq, "last", tmp_path) == {idle["session"]}
    first.release()
    second.reached()
    assert meant(orq, "last", tmp_path) == {busy["session"]}
    second.release()
    orq.wait(busy)
    assert orq.json("diff", "last")["agent"] == "Ana"
    assert orq.json("wait", idle["session"][:6])["agent"] == "Bruno"
    assert orq.send("quick", "last")["agent"] == "Ana"


def test_two_projects_of_one_name_are_never_guessed_between(orq, model, tmp_path):
    model.on("hello", "hi", forever=True)
    twins = [orq.other(), orq.other()]
    for number, twin in enumerate(twins):
        (tmp_path / f"p{number}").mkdir()
        twin.project = twin.project.rename(tmp_path / f"p{number}" / "twin")
    sent = [twin.send("hello", "Ana") for twin in twins]
    for words in (
        ["forget", "last@twin", "--yes"],
        ["sessions", "last@twin"],
        ["diff", "Ana@twin"],
    ):
        assert "Several projects are named twin" in orq.run(*words, status=2).stderr
    exported = orq.json("export", f"last@{twins[0].project}", tmp_path / "one")
    assert exported["session"] == sent[0]["session"]


def test_a_short_name_is_not_taken_for_the_start_of_an_id():
    names = ("Last", "3fa9", "ada", "Cafe", "")
    assert [name for name in names if find.may_be_session(name)] == ["Last", "3fa9"]
