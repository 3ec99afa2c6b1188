"""An `orq integrate` that a crash cut short is finished, and logged once, by the next daemon."""

import asyncio

import msgspec
import pytest
from harness import call

from orchestrator.history.integration import Intent
from tools.history import worktree
from tools.history.worktrees import record


@pytest.mark.parametrize("reached", ["intent", "files", "log"])
def test_the_next_daemon_finishes_it(own_orq, model, reached):
    orq = own_orq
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
