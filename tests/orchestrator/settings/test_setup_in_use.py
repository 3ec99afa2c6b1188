"""The set-up commands, MCP tools and telemetry, through a real daemon."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from harness import call, error, until

from orchestrator.telemetry import switch as otel
from projections.views.spans import Spans

ADDER = """
from mcp.server import MCPServer

server = MCPServer("adder")

@server.tool()
def add(a: int, b: int) -> int:
    "Adds two numbers."
    return a + b

server.run("stdio")
"""


def test_config_saves_a_setting_that_the_next_request_uses(orq, model):
    saved = orq.run("config", "model", "haiku", env={"ORQ_MODEL": "other"}).stdout
    assert "Here model.name comes from ORQ_MODEL" in saved
    assert orq.run("config", "model").stdout == "claude-haiku-5-5\n"
    model.on("go", "done")
    orq.send("go")
    assert model.requests[0].json["model"] == "claude-haiku-5-5"
    assert "Did you mean budget?" in orq.run("config", "budgte", "3", status=2).stderr


def test_a_claude_code_agent_file_gives_its_prompt_and_only_its_tools(orq, model):
    orq.write(".claude/agents/a.md", "---\nname: reader\ntools: Read, Grep\n---\nOnly read.")
    assert "reader" in orq.run("types").stdout
    model.on("go", call("escribir", ruta="a", contenido="a"), "done")
    orq.send("go", type="reader", yes=True)
    assert list(model.requests[0].tools) == ["leer", "buscar"]
    assert "Only read." in model.requests[0].system
    assert not (orq.project / "a").exists()


def test_a_repositorys_mcp_server_starts_once_trusted_and_asks_even_under_yes(orq, model):
    orq.write("adder.py", ADDER)
    servers = {"math": {"command": sys.executable, "args": ["adder.py"]}}
    orq.write(".mcp.json", json.dumps({"mcpServers": servers}))
    model.on("first", "done")
    assert "adder.py" in orq.run("trust", status=2).stdout
    orq.wait(sent := orq.submit("first", "Ana"))
    assert "orq trust" in sent["warnings"][0]
    assert "mcp__math__add" not in model.requests[0].tools

    orq.run("trust", "--yes")
    model.on("add", call("mcp__math__add", a=2, b=40), lambda request: request.results[0])
    sent = orq.submit("add", "Bruno", yes=True)
    assert orq.wait(sent)["questions"][0]["rules"] == ["mcp__math__add"]
    orq.answer("yes")
    assert orq.wait(sent)["text"] == "42"


def test_a_types_program_under_the_home_folder_counts_as_installed(orq):
    program = Path(orq.env["HOME"], "own-agent")
    program.touch(0o700)
    orq.write(".orq/agents/own.md", "---\nprogram: ~/own-agent\n---\n")
    orq.run("trust", "--yes")
    assert orq.json("types", "own")["installed"]


def test_doctor_names_each_fault_even_when_the_daemon_cannot_start(own_orq):
    own_orq.verifies = False
    own_orq.home.create()
    own_orq.home.log.write_text("This is not a database.")
    own_orq.write("orq.toml", "budgte = 1")
    bare = {"ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": ""}
    findings = own_orq.json("doctor", env=bare, status=1)
    faults = {one["check"]: one["text"] for one in findings if one["state"] == "error"}
    assert list(faults) == ["settings", "model", "log", "daemon"]
    assert "Set ANTHROPIC_API_KEY" in faults["model"]
    assert own_orq.home.log.read_text() == "This is not a database."


def test_doctor_finds_nothing_wrong_with_a_good_set_up_and_asks_the_model_nothing(orq, model):
    findings = {one["check"]: one for one in orq.post("/doctor")}
    assert "error" not in {one["state"] for one in findings.values()}
    assert model.url in findings["model"]["text"]
    assert model.key not in json.dumps(findings) and not model.requests


@pytest.fixture
def collector():
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += resource.scope_spans[0].spans
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("source", ["setting", "variable"])
def test_telemetry_outlasts_a_restart_from_another_shell(own_orq, model, collector, source):
    orq, address = own_orq, f"http://127.0.0.1:{collector.server_port}"
    model.on("greet", "Hello.")
    named = {"OTEL_SERVICE_NAME": "team"}
    if source == "setting":
        assert "restart" in orq.run("config", "telemetry.endpoint", address).stdout
        orq.run("daemon", "restart", env=named)
    else:
        orq.run("daemon", env=named | {"OTEL_EXPORTER_OTLP_ENDPOINT": address})
    orq.run("daemon", "restart")
    assert otel.variables(orq.home, {}).items() >= named.items()
    orq.send("greet", "Ana")
    until(lambda: "invoke_agent Ana" in [span.name for span in collector.spans])
    orq.daemon.stop()
    assert otel.wanted(otel.variables(orq.home, {})) == (source == "setting")
    stray = {"OTEL_SERVICE_NAME": "agents", "OTEL_EXPORTER_OTLP_HEADERS": "key=another"}
    assert stray.keys() & otel.variables(orq.home, stray).keys() == {"OTEL_SERVICE_NAME"}


def test_a_request_is_one_trace_across_a_restart_and_holds_no_content(mortal, model, collector):
    orq = mortal
    orq.daemon.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
    orq.write("private.txt", "private words")
    write = call("escribir", ruta="private2", contenido="private")
    model.on("private task", call("delegar", encargo="private look"), write, "private answer")
    model.on("private look", error(529, "private"), call("leer", ruta="private.txt"), "private")
    sent = orq.submit("private task", "Ana", subagent__model="haiku")
    until(orq.questions)
    orq.daemon.stop()
    orq.start()
    orq.answer("no")
    orq.wait(sent)
    until(lambda: any(not span.parent_span_id for span in collector.spans))

    names = {span.span_id: span.name for span in collector.spans}
    assert [
        (names.get(s.parent_span_id), s.name, bool(s.status.code)) for s in collector.spans
    ] == [
        ("invoke_agent Ana", "chat claude-sonnet-5-6", False),
        ("invoke_agent Ana#1", "chat claude-haiku-5-5", True),
        ("invoke_agent Ana#1", "chat claude-haiku-5-5", False),
        ("invoke_agent Ana#1", "execute_tool leer", False),
        ("invoke_agent Ana#1", "chat claude-haiku-5-5", False),
        ("execute_tool delegar", "invoke_agent Ana#1", False),
        ("invoke_agent Ana", "execute_tool delegar", False),
        ("invoke_agent Ana", "chat claude-sonnet-5-6", False),
        ("invoke_agent Ana", "execute_tool escribir", True),
        ("invoke_agent Ana", "chat claude-sonnet-5-6", False),
        (None, "invoke_agent Ana", False),
    ]
    assert len({span.trace_id for span in collector.spans}) == 1
    assert "private" not in str(collector.spans)

    told = str(spans_of(orq, sent["session"], content=True))
    assert all(text in told for text in ("private task", "private words", "private answer"))


def spans_of(orq, session, content=False):
    with orq.daemon.read() as reader:
        return [*filter(None, map(Spans(session, content).feed, reader.events(session, [])))]


def test_a_program_is_one_span_with_its_own_provider_and_a_fork_repeats_none(orq):
    program = json.dumps(
        [sys.executable, "-IS", str(Path(__file__).parents[2] / "support/fake_program.py")]
    )
    orq.write(".orq/agents/codex.md", f"---\nprogram: {program}\n---\n")
    orq.commit()
    orq.run("trust", "--yes")
    view = orq.send("hi", "Ana", type="codex")
    [span] = spans_of(orq, view["session"], content=True)
    told = {name.removeprefix("gen_ai."): value for name, value in span.attributes.items()}
    assert (span.name, span.client, told["provider.name"]) == ("invoke_agent Ana", True, "openai")
    assert told["usage.input_tokens"] == 10 and "request.model" not in told
    assert json.loads(told["output.messages"])[0]["finish_reason"] == "stop"

    orq.run("fork", "Ana", "--at", orq.events(view)[-1]["seq"])
    [fork] = set(orq.agents()) - {"Ana"}
    assert len(spans_of(orq, orq.send("again", fork)["session"])) == 1


def test_telemetry_is_off_unless_the_standard_variables_ask():
    on = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"}
    assert otel.wanted(on) and otel.wanted({"OTEL_TRACES_EXPORTER": "otlp"})
    assert not otel.wanted({"OTEL_SERVICE_NAME": "x"})
    assert not otel.wanted(on | {"OTEL_SDK_DISABLED": "TRUE"})
    assert not otel.wanted(on | {"OTEL_TRACES_EXPORTER": "none"})


def test_a_variable_that_turns_nothing_on_or_off_leaves_the_telemetry_settings(tmp_path):
    (home := otel.Home(tmp_path)).settings.write_text('telemetry.endpoint = "http://127.0.0.1:1"')
    assert otel.wanted(otel.variables(home, {"OTEL_SDK_DISABLED": "false"}))
    assert not otel.wanted(otel.variables(home, {"OTEL_SDK_DISABLED": "true"}))


def test_who_uses_none_of_this_imports_none_of_it(files):
    code = (
        "import sys, orchestrator.daemon\n"
        "from orchestrator.settings.load import Home, load\n"
        "load(Home(sys.argv[1]), sys.argv[1], {}, {})\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", code, files.project], text=True
    ).split()
    assert "orchestrator.api.settings" in modules
    assert not {"mcp", "yaml", "tomlkit", "opentelemetry", "jsonschema"} & set(modules)
