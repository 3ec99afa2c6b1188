"""The registry: what a tool declares is all that rules, settings and views need."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import call, needs

from events.rule import EVERY_PATH
from events.tool_names import CLAUDE_CODE
from projections.views.display import VERBS
from tools import catalog

ROOT = Path(__file__).parents[2]
PROBE = """
import asyncio, sys
from events.values import Model, Prompt, Terms
from orchestrator.rules.permitting.permissions import judge
from orchestrator.settings.layers import check_rules
from orchestrator.settings.types import TOOL_NAMES
from tools import catalog, pipeline
from tools.tool import Context

check_rules(["vaciar(db/**)"], "test")
assert "vaciar" in TOOL_NAMES
for rule in ("editar(db/**)", "vaciar(db/**)", "editar(src/**)"):
    rules = {"deny": (rule,), "path_tools": catalog.PATH_TOOLS}
    context = Context(sys.argv[1], "/state", "job", **rules)
    inspected = pipeline.inspect(catalog.TOOLS["vaciar"], b'{"ruta": "x/../db/a"}', context, ())
    terms = Terms("", Model("", 0, 0), Prompt("", {}), yes=True, **rules)
    print(judge(asyncio.run(inspected), terms).decision, context.denied("change").covers("db/a"))
"""


def test_the_manuals_recipe_is_a_file_and_a_line_and_deny_rules_bind_the_tool(tmp_path):
    tools = shutil.copytree(ROOT / "tools", tmp_path / "tools")
    manual = (ROOT / "docs/contributing.md").read_text()
    (tools / "vaciar.py").write_text(re.search(r'```python\n("""`vaciar`.*?)```', manual, re.S)[1])
    listed = (tools / "catalog.py").read_text()
    (tools / "catalog.py").write_text(listed.replace('    "leer",\n', '    "leer",\n"vaciar",\n'))
    command = [sys.executable, "-c", PROBE, tmp_path.resolve()]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert said.splitlines() == ["deny True", "deny True", "allow False"]


def test_the_tables_of_the_pure_layers_name_only_tools_that_exist():
    spelled = {tool for tools in CLAUDE_CODE.values() for tool in tools}
    assert {*spelled, *VERBS, *EVERY_PATH} <= catalog.DECLARED.keys()


def test_a_declared_argument_exists():
    from orchestrator.team import catalog as team

    for name, tool in (catalog.TOOLS | team.TOOLS).items():
        assert tool.name == name
        assert {tool.subject, *(tool.paths or ())} - {None} <= set(tool.arguments.model_fields)


@pytest.mark.parametrize("rule", ["leer", "leer(**)", "leer(private/**)"])
def test_a_denied_read_is_one_logged_decision_whoever_reads_and_however(orq, model, rule):
    needs("bwrap")
    orq.write("private/a.txt", "classified")
    reads = [call("leer", ruta="private/a.txt"), call("buscar", patron="c", ruta="private")]
    shown = call("ejecutar", comando="cat private/a.txt")
    model.on("go", [*reads, shown, call("delegar", encargo="look")], "done")
    model.on("look", reads, "could not")
    sent = orq.submit("go", deny=[rule], yes=True)
    assert orq.wait(sent)["text"] == "done"
    decided = orq.events(sent, "permission_decided")
    assert [event["by"] for event in decided if not event["allowed"]] == [f"rule {rule}"] * 5
    assert "classified" not in str(orq.events(sent))


def test_a_question_names_the_declared_subject(orq, model):
    model.on("go", call("escribir", contenido="README.md", ruta="app.py"), "done")
    sent = orq.submit("go", "Ana")
    orq.answer("no")
    orq.wait(sent)
    assert orq.events(sent, "question_asked")[0]["text"] == "Ana wants to write app.py."
