"""What an agent is offered of servers' tools, and where its calls go."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import call

from orchestrator.mcp.worktrees import arguments_in, server_in
from orchestrator.settings.schema import McpServer
from orchestrator.settings.servers import read_servers
from projections.state.on_demand import true_call

SERVER = str(Path(__file__).parents[2] / "support/listed_server.py")
NOUNS = ["issue", "invoice", "branch", "page", "user", "label", "release", "alert", "team", "note"]
VERBS = ["get", "list", "create", "update", "delete", "search", "archive", "copy", "lock", "move"]
SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "integer", "description": "Its id. " * 30}},
}
HUNDRED = [
    {"name": f"{verb}_{noun}", "description": f"{verb} one {noun}. " * 10, "inputSchema": SCHEMA}
    for verb in VERBS
    for noun in NOUNS
]


def serving(orq, tools, /, *args, **fields):
    listing = orq.project.parent / "tools.json"
    listing.write_text(json.dumps(tools))
    entry = {"command": sys.executable, "args": ["-IS", SERVER, str(listing), *args], **fields}
    return {"mcp__servers": {"db": entry}, "allow": ["mcp__db"], "new": True}


@pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])
def test_a_hundred_tools_cost_little_and_each_is_one_search_away(orq, model, api):
    orq.env |= model.env_for(api)
    model.on("bare", "ok")
    orq.send("bare")
    model.on(
        "many",
        call("mcp_find", query="archiving the invoices"),
        call("mcp_call", tool="mcp__db__archive_invoice", arguments={"id": 7}),
        "ok",
    )
    sent = orq.send("many", **serving(orq, HUNDRED))
    [bare], (first, found, called) = model.asked("bare"), model.asked("many")
    assert len(first.data) <= 1.3 * len(bare.data)
    assert first.body.tools == called.body.tools and first.system == called.system
    best = json.loads(found.results[0].split("\n")[1])
    assert (best["name"], best["input_schema"]) == ("mcp__db__archive_invoice", SCHEMA)
    assert "Dates are in UTC." in found.results[0]
    assert json.loads(called.results[0])["given"] == {"id": 7}
    names = [event["name"] for event in orq.events(sent, "tool_called")]
    assert names == ["mcp_find", "mcp__db__archive_invoice"]


def test_rules_and_questions_see_the_tool_behind_the_wrapper(orq, model):
    model.on(
        "go",
        [
            call("mcp_find", query="delete_user"),
            call("mcp_call", tool="mcp__db__delete_user", arguments={}),
            call("mcp_call", tool="ejecutar", arguments={"comando": "true"}),
            call("mcp_call", tool="mcp__db__get_user", arguments={"id": "x"}),
            call("mcp_call", tool="mcp__db__get_user", arguments={"id": 1}),
        ],
        "ok",
    )
    settings = serving(orq, HUNDRED) | {"allow": [], "deny": ["mcp__db__delete_*"], "yes": True}
    sent = orq.send("go", **settings)
    [question] = sent["questions"]
    assert (question["tool"], question["rules"]) == ("mcp__db__get_user", ["mcp__db__get_user"])
    orq.answer("yes")
    orq.wait(sent)
    found, denied, own, wrong, right = model.asked("go")[1].results
    assert "mcp__db__delete" not in found and "does not exist" in denied
    assert "Give the whole name" in own and "Its id." in wrong and '"get_user"' in right
    assert "mcp_call" not in orq.run("replay", sent["session"]).stdout.split("get_user", 1)[1]


def test_a_hook_sees_the_tool_behind_the_wrapper(orq, model):
    guard = {
        "matcher": "mcp__db__get_user",
        "hooks": [{"type": "command", "command": "cat >&2; exit 2"}],
    }
    orq.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [guard]}}))
    orq.run("trust", "--yes")
    model.on("go", call("mcp_call", tool="mcp__db__get_user", arguments={"id": 7}), "ok")
    orq.send("go", **serving(orq, HUNDRED))
    [refused] = model.asked("go")[1].results
    assert json.loads(refused.partition("Heed this: ")[2])["tool_input"] == {"id": 7}


def test_a_few_tools_are_offered_whole_but_for_the_denied_and_unlisted(orq, model):
    model.on("go", "ok")
    settings = serving(orq, HUNDRED, tools=["*_note", "typo"], disabledTools=["lock_*"])
    sent = orq.submit("go", **settings, deny=["mcp__db__delete_note"])
    orq.wait(sent)
    [request] = model.asked("go")
    served = {name for name in request.tools if name.startswith("mcp")}
    assert served == {f"mcp__db__{v}_note" for v in VERBS if v not in ("lock", "delete")}
    assert "Dates are in UTC." in request.system
    assert "MCP server 'db' has no tool 'typo'." in sent["warnings"]


def test_a_denied_server_adds_nothing(orq, model):
    model.on("go", "ok")
    orq.send("go", **serving(orq, HUNDRED), deny=["mcp__db"])
    [request] = model.asked("go")
    assert "mcp" not in f"{request.body.tools}{request.system}"


def test_what_servers_really_send_is_taken(orq, model):
    pair = {"type": "array", "items": [{"type": "number", "minimum": 0, "exclusiveMinimum": True}]}
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "absent", "description": None, "outputSchema": {}},
        {"name": "php", "inputSchema": {"type": "object", "properties": [], "required": None}},
        {"name": "old", "inputSchema": {"type": "object", "properties": {"at": pair}}},
    ]
    text = [{"type": "text", "text": "2 rows"}]
    results = {
        '2 rows\n{"rows": [1, 2]}': {"content": text, "structuredContent": {"rows": [1, 2]}},
        "2 rows": {"content": text, "structuredContent": {"result": "2 rows"}, "isError": None},
        '{"n": 1}': {"structuredContent": {"n": 1}},
        '{"type": "json", "json": 1}': {"content": [{"type": "json", "json": 1}]},
    }
    model.on("go", [call("mcp__db__empty", result=one) for one in results.values()], "ok")
    orq.send("go", **serving(orq, tools))
    first, second = model.asked("go")
    assert {f"mcp__db__{tool['name']}" for tool in tools} <= set(first.tools)
    assert second.results == list(results)


def test_a_new_agent_gets_the_tools_of_a_list_that_changed(orq, model):
    model.on("go", call("mcp__db__get_issue", changed=True), "ok")
    model.on("later", "ok")
    orq.send("go", **serving(orq, HUNDRED[:1]))
    orq.send("later", **serving(orq, HUNDRED[:2]))
    assert "mcp__db__get_invoice" in model.asked("later")[0].tools


def test_a_server_works_in_its_callers_worktree_and_its_changes_are_recorded(orq, model):
    orq.write("a.txt", "A")
    orq.commit()
    model.on("lead", call("abrir", colegas=[{"tarea": "own", "aislado": True}]), "waits", "ok")
    model.on(
        "own",
        call("mcp__db__get_issue", write="made.txt"),
        call("mcp__db__get_issue", write=f"{orq.project}/named.txt"),
        "made",
    )
    sent = orq.send("lead", **serving(orq, HUNDRED[:1], f"--root={orq.project}"))
    [folder] = [agent["folder"] for agent in orq.agents().values() if agent["parent"]]
    assert orq.git("status", "--porcelain") == ""
    assert {"made.txt", "named.txt"} <= set(os.listdir(folder))
    assert f"--root={folder}" in model.asked("own")[1].results[0]
    changes = [c["path"] for e in orq.events(sent, "tool_returned") for c in e.get("changes", ())]
    assert changes == ["made.txt", "named.txt"]


def test_a_worktrees_server_runs_the_projects_script_on_the_worktrees_data(tmp_path):
    project = str(tmp_path)
    for name in ("serve.py", "data.db"):
        (tmp_path / name).touch()
    args = ("serve.py", "data.db", f"sqlite:///{project}/data.db", f"{project}-old")
    moved = server_in("/w", project, McpServer(command="python", args=args))
    assert moved.args == (f"{project}/serve.py", "data.db", "sqlite:////w/data.db", args[3])
    module = server_in("/w", project, McpServer(command="python", args=("-m", "serve")))
    assert module.env["PYTHONSAFEPATH"] and module.env["PYTHONPATH"].startswith(project)
    given = {"paths": [f"{project}/a"], "text": f"see {project}/a"}
    assert arguments_in("/w", project, given) == given | {"paths": ["/w/a"]}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"tool": "mcp__a__b"}, b"{}"),
        ({"tool": "mcp__a__b", "arguments": '{"n": 1}'}, b'{"n":1}'),
        ({"tool": "mcp__a__b", "arguments": [1]}, None),
        ({"tool": "mcp__a__b", "n": 1}, None),  # dropping `n` would change the call
        ({"tool": 3}, None),
    ],
)
def test_only_a_sound_wrapper_is_unwrapped(given, meant):
    data = json.dumps(given).encode()
    assert true_call("mcp_call", data) == (("mcp__a__b", meant) if meant else ("mcp_call", data))


def test_a_servers_file_may_have_comments_and_last_commas(tmp_path):
    text = '// ours\n{"mcpServers": { /* " */ "a": {"url": "http://h//x,]", }, // old\n},}'
    (path := tmp_path / ".mcp.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_servers(str(path)) == ({"a": McpServer(url="http://h//x,]")}, [])
