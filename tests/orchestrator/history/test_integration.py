"""An `orq integrate` that a crash cut short is finished, and logged once, by the next daemon."""

import asyncio

import msgspec
import pytest
from harness import call

from orchestrator.history.integration import Intent
from tools.history import worktree
from tools.history.worktrees import record


@pytest.mark.parametrize("reached", ["intent", "files", "log"])
def test_the_next_daemon_finishes_it(mortal, model, reached):
    orq = mortal
    orq.write(".orq/agents/apart.md", "---\nname: apart\nisolation: worktree\n---\nWork.\n")
    orq.write("../config/git/ignore", "*.mine\n")
    orq.env["XDG_CONFIG_HOME"] = str(orq.project.parent / "config")
    writes = [call("escribir", ruta=name, contenido="1") for name in ("a", "b.mine")]
    model.on("go", writes, "done")
    sent = orq.send("go", "Eva", type="apart", yes=True)
    source = orq.events(sent, "agent_opened")[0]["profile"]["folder"]
    place = {"source": source, "into": str(orq.project)}
    intent = Intent(job="job", session=sent["session"], owner="Eva", request=0, since=0, **place)
    if reached == "log":
        orq.run("integrate", "Eva")
        intent.job = record.read(source).delivered[intent.into].job
    orq.kill()
    if reached == "files":
        asyncio.run(worktree.integrate(source, intent.into, intent.job))
    folder = orq.home.folder / "integrations"
    folder.mkdir(exist_ok=True)
    (folder / intent.job).write_bytes(msgspec.json.encode(intent))

    orq.start()
    [logged] = orq.events(sent, "files_changed")
    assert [change["path"] for change in logged["changes"]] == ["a"]
    assert orq.read("a") == "1" and not (orq.project / "b.mine").exists()
    assert not list(folder.iterdir())


def test_the_project_follows_the_undo_of_a_worktree_only_as_far_as_it_was_integrated(orq, model):
    def undo(**order):
        return orq.post("/agents/undo", agent="Wil", yes=True, **order)

    orq.write("a", "0\n")
    orq.commit()
    model.on("first", call("ejecutar", comando="echo 1 > a"), "done")
    model.on("second", call("ejecutar", comando="touch b"), "done")
    orq.run("send", "Wil", "first", "--worktree", "--yes")
    orq.act("integrate", "Wil")
    for text in ("0\n", "1\n"):
        assert "the project too" in undo()["notes"][0] and orq.read("a") == text
    orq.write("a", "mine\n")
    assert undo()["left"][0]["path"] == "a" and orq.read("a") == "mine\n"
    assert undo()["redone"] and orq.read("a") == "mine\n"
    orq.write("a", "1\n")
    orq.send("second", "Wil", yes=True)
    assert undo()["files"] and undo()["redone"]
    assert "only to Wil's worktree" in undo(request=1)["notes"][0]
    assert orq.git("status", "-s") == " M a\n" and orq.read("a") == "1\n"
