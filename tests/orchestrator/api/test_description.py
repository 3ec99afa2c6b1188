"""The API as another program meets it: its description, and the manual's example."""

import re
import subprocess
import sys

import pytest
from forking import CHECKOUT
from harness import PATIENCE_SECONDS, ApiError, call, needs
from jsonschema import Draft202012Validator

from projections.wire.routes import ROUTES


def test_the_description_has_every_route_and_fits_real_answers(orq, model):
    model.on("greet", "Hello.")
    sent = orq.send("greet")
    api = orq.api("GET", "/openapi.json")
    described = {(method.upper(), path) for path in api["paths"] for method in api["paths"][path]}
    assert described == {(route.method, route.path) for route in ROUTES}
    required = [p for p in api["paths"]["/jobs/output"]["get"]["parameters"] if p["required"]]
    assert not Draft202012Validator(required[0]["schema"]).is_valid("")
    for path in ("/agents", "/sessions/{session}", "/sessions/{session}/events"):
        answer = api["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]
        validator = Draft202012Validator(answer["schema"] | {"components": api["components"]})
        validator.validate(orq.get(path.format(**sent)))
        assert not validator.is_valid([{"name": 1}])


def test_a_parameter_given_twice_is_refused(orq):
    with pytest.raises(ApiError, match="'limit' more than once"):
        orq.api("GET", "/sessions?limit=1&limit=2")


def test_a_caller_with_no_home_or_path_gets_the_daemons(own_orq, model):
    needs("bwrap")
    orq = own_orq
    orq.start()
    model.on("where", call("ejecutar", comando="echo $HOME; git --version"), "Done.")
    task = {"folder": str(orq.project), "env": model.env, "settings": {"yes": True}}
    sent = orq.wait(orq.api("POST", "/requests", task | {"text": "where"}))
    [output] = orq.events(sent, "tool_returned")
    assert output["text"].startswith(f"{orq.daemon.env['HOME']}\ngit version")


def test_the_manuals_example_runs(orq, model, tmp_path):
    [program] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/api.md").read_text(), re.S)
    write, remove = call("escribir", ruta="a.txt", contenido="a"), call("ejecutar", comando="rm *")
    model.on("make a file", write, remove, "Made.")
    (state := tmp_path.parent / "state").symlink_to(orq.home.folder)  # a socket's path is short
    done = subprocess.run(
        [sys.executable, "-I", "-c", program, "make a file"],
        cwd=orq.project,
        env=orq.env | {"ORQ_HOME": str(state)},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert (done.stdout, orq.read("a.txt")) == ("done ['a.txt'] Made.\n", "a"), done.stderr
