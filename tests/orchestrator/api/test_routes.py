"""The table of routes is all that the daemon serves, and says truly what each takes and gives."""

import re

import msgspec
import pytest
from harness import ApiError, call

from orchestrator.api.app import application
from projections.wire import routes


def test_the_daemon_serves_the_table_and_each_part_of_a_path_is_a_field():
    served = application(None, None).router.routes()
    served = [(r.method, r.resource.canonical) for r in served if r.method != "HEAD"]
    assert sorted(served) == sorted((route.method, route.path) for route in routes.ROUTES)
    for route in routes.ROUTES:
        assert set(re.findall(r"{(\w+)}", route.path)) <= set(route.input.__struct_fields__)


def test_every_input_and_output_has_a_json_schema():
    for route in routes.ROUTES:
        assert msgspec.json.schema(route.input) and msgspec.json.schema(route.output)


@pytest.mark.parametrize("limit", ["x", "-1", "1.5", "9" * 30])
def test_a_bad_value_in_a_query_is_refused_by_name(orq, limit):
    with pytest.raises(ApiError, match="limit") as refusal:
        orq.get("/sessions", limit=limit)
    assert refusal.value.status == 400


@pytest.mark.parametrize(("path", "status"), [("/nowhere", 404), ("/requests", 405)])
def test_a_wrong_route_or_method_is_the_callers_to_change(orq, path, status):
    with pytest.raises(ApiError) as refusal:
        orq.get(path)
    assert (refusal.value.status, refusal.value.usage) == (status, True)


def test_the_status_tells_a_malformed_request_from_an_absent_name_and_a_wrong_setting(orq):
    for status, fields in (
        (400, {"text": " "}),
        (404, {"text": "go", "type": "none"}),
        (404, {"text": "go", "folder": "/nowhere"}),
        (409, {"text": "go", "settings": {"budget": "much"}}),
    ):
        with pytest.raises(ApiError, match=f"^{status}: "):
            orq.post("/requests", **fields)
    assert "no agent named" in orq.run("cancel", "Nobody", status=2).stderr


def test_a_question_says_whether_its_preview_is_a_diff(orq, model):
    command = call("ejecutar", comando="cat > f <<E\n@@ -1 +1 @@\nE")
    model.on("go", call("escribir", ruta="f", contenido="x\n"), command, "done")
    sent = orq.submit("go")
    for is_diff in (True, False):
        (question,) = orq.wait(sent)["questions"]
        assert question["is_diff"] is is_diff
        orq.answer("no")
