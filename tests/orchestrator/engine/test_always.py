"""The answer `always` saves its rule before the call runs."""

import pytest
from harness import ApiError, call

from orchestrator.settings.saved import FILE_NAME


def test_a_rule_that_cannot_be_saved_runs_nothing_and_leaves_the_question_open(orq, model):
    model.on("go", call("escribir", ruta="src/x", contenido="x"), "done")
    sent = orq.submit("go")
    assert orq.wait(sent)["status"] == "waiting"
    in_the_way = orq.daemon.home.of_project(str(orq.project)) / FILE_NAME
    in_the_way.mkdir(parents=True)
    with pytest.raises(ApiError, match="could not be saved"):
        orq.answer("always")
    assert len(orq.questions()) == 1 and not orq.events(sent, "tool_called")
    in_the_way.rmdir()
    orq.answer("always")
    assert orq.wait(sent)["status"] == "done" and "src" in in_the_way.read_text()
