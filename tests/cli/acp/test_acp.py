"""The installed `orq acp`, driven by the protocol's own SDK and by a real client."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema as s
from harness import BIN, TOOLS, broken, call, error, needs, until
from jsonschema import Draft202012Validator

from cli.acp import calls
from cli.acp.command import from_login_shell
from tools.files.editing.preview import unified_diff

SCHEMA = TOOLS / "editors/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"
ACPX = TOOLS / "editors/node_modules/.bin/acpx"
LISTED_SERVER = str(Path(__file__).parents[2] / "support/listed_server.py")


class Editor:
    def __init__(self, answer="yes"):
        self.answer, self.updates, self.asked = answer, [], []

    async def session_update(self, update, **_):
        self.updates.append(update)

    async def request_permission(self, tool_call, options, **_):
        self.asked.append((tool_call, [option.option_id for option in options]))
        if not self.answer:
            await asyncio.Event().wait()
        chosen = s.AllowedOutcome(outcome="selected", option_id=self.answer)
        return s.RequestPermissionResponse(outcome=chosen)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    @asynccontextmanager
    async def running(self, orq, *flags):
        started = acp.spawn_agent_process(self, str(BIN / "orq"), "acp", *flags, env=orq.env)
        async with asyncio.timeout(120), started as (self.agent, self.process):
            self.cwd = str(orq.project)
            await self.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            yield self

    async def begin(self, *servers):
        self.id = (await self.agent.new_session(cwd=self.cwd, mcp_servers=list(servers))).session_id

    async def load(self, id):
        self.id = id
        return await self.agent.load_session(cwd=self.cwd, session_id=id, mcp_servers=[])

    async def say(self, text, *more):
        prompt = [s.TextContentBlock(text=text), *more]
        return (await self.agent.prompt(session_id=self.id, prompt=prompt)).stop_reason


def wait(condition):
    return asyncio.to_thread(until, condition)


def test_a_task_streams_asks_with_a_diff_and_loads_again(orq, model):
    answer = "The total is right now, and I checked it twice. " * 5
    orq.write("a.py", "x = 1\n")
    steps = (
        call("leer", ruta="a.py"),
        ["Fixing.", call("escribir", ruta="a.py", contenido="x = 2\n")],
    )
    model.on("fix", *steps, answer)

    async def scenario():
        async with Editor().running(orq) as editor:
            await editor.begin()
            notes = s.EmbeddedResourceContentBlock(
                resource=s.TextResourceContents(uri="file:///n%20b.md", text="unsaved")
            )
            assert await editor.say("fix", notes) == "end_turn"
        [(asked, options)] = editor.asked
        [diff] = asked.content
        assert (diff.path, diff.old_text, diff.new_text) == (
            f"{orq.project}/a.py",
            "x = 1\n",
            "x = 2\n",
        )
        assert options == ["yes", "always", "no"] and orq.read("a.py") == "x = 2\n"
        assert [one.kind for one in editor.of("tool_call")] == ["read", "edit"]
        assert editor.of("tool_call_update")[-1].content == [diff]
        assert editor.text() == "Fixing." + answer
        assert editor.of("usage_update")[0].used and not editor.of("user_message_chunk")
        assert "unsaved" in model.requests[0].text

        async with Editor().running(orq) as again:
            [listed] = (await again.agent.list_sessions(cwd=again.cwd)).sessions
            assert listed.session_id == editor.id
            await again.load(editor.id)
            assert again.text() == editor.text() and not again.asked
            assert again.text("user_message_chunk").startswith("fix /n b.md")
            assert again.of("tool_call") == editor.of("tool_call")
            with pytest.raises(acp.RequestError):
                await again.load("nobody")

    asyncio.run(scenario())


def test_an_editor_that_dies_at_a_question_loses_nothing(orq, model):
    model.on("write", call("escribir", ruta="a", contenido="A"), "Written.")

    async def scenario():
        async with Editor(answer=None).running(orq) as editor:
            await editor.begin()
            saying = asyncio.create_task(editor.say("write"))
            await wait(lambda: editor.asked)
            editor.process.kill()
            await asyncio.gather(saying, return_exceptions=True)
        orq.kill()
        async with Editor().running(orq) as again:
            await again.load(editor.id)
            await wait(lambda: again.text() == "Written.")
        assert orq.read("a") == "A" and len(again.asked) == 1

    asyncio.run(scenario())


def test_modes_cancel_questions_failures_and_the_editors_servers(orq, model):
    model.on("plan", call("escribir", ruta="a", contenido="A"), "Refused.")
    model.on("slow", broken("stall", "This reply never ends. " * 20), "Never.")
    model.on("choose", call("preguntar", pregunta="Which?", opciones=["Red", "Blue"]), "Chosen.")
    model.on("serve", call("mcp__db__ping"), "Served.")
    model.on("fail", error(400, "no such model"))
    listing = orq.write("tools.json", json.dumps([{"name": "ping", "inputSchema": {}}]))
    args = [LISTED_SERVER, str(listing)]

    async def scenario():
        async with Editor().running(orq) as editor:
            await editor.begin(
                s.McpServerStdio(name="db", command=sys.executable, args=args, env=[])
            )
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
            await editor.say("plan")
            assert editor.of("tool_call_update")[-1].status == "failed" and not editor.asked
            await editor.agent.set_config_option(
                session_id=editor.id, config_id="mode", value="ask"
            )

            saying = asyncio.create_task(editor.say("slow"))
            await wait(lambda: "This" in editor.text())  # streamed, since its turn is not over
            await editor.agent.cancel(session_id=editor.id)
            assert await saying == "cancelled"
            assert orq.agents()[editor.id]["status"] == "cancelled"

            assert await editor.say("choose") == "end_turn" and "2. Blue" in editor.text()
            await editor.say("2")
            assert "Blue" in model.asked("choose")[-1].results[0]
            await editor.say("serve")
            assert '"ping"' in model.asked("serve")[-1].results[0]
            with pytest.raises(acp.RequestError, match="no such model"):
                await editor.say("fail")
            assert editor.of("available_commands_update")[0].available_commands[0].name == "compact"

    asyncio.run(scenario())


def test_a_terminals_conversation_resumes_with_its_commands(orq, model):
    orq.write(".claude/commands/greet.md", "Greet $ARGUMENTS")
    model.on("first", "One.")
    model.on("Greet Eva", "Hello.")
    model.summaries("A summary.")
    sent = orq.send("first")

    async def scenario():
        async with Editor().running(orq) as editor:
            editor.id = sent["session"]
            await editor.agent.resume_session(cwd=editor.cwd, session_id=editor.id)
            await editor.say("/greet Eva")
            assert editor.text() == "Hello."
            await editor.say("/compact")
            assert "summarised" in editor.text()
            [offered] = await wait(lambda: editor.of("available_commands_update"))
            assert [one.name for one in offered.available_commands] == ["compact", "greet"]

    asyncio.run(scenario())


def test_a_prompt_stays_open_while_colleagues_work(orq, model):
    model.on(
        "lead", call("abrir", colegas=[{"nombre": "Zed", "tarea": "part"}]), "Waiting.", "All."
    )
    model.on("part", call("escribir", ruta="b", contenido="B"), "Mine is done.")

    async def scenario():
        async with Editor().running(orq) as editor:
            await editor.begin()
            await editor.say("lead")
            assert editor.text().endswith("All.") and "Mine" not in editor.text()
            assert editor.asked[0][0].title == "Zed: write b"

    asyncio.run(scenario())


def test_a_real_client_does_a_task_and_every_message_fits_the_schema(orq, model):
    needs(ACPX, SCHEMA)
    model.on(
        "go", call("escribir", ruta="a", contenido="A"), call("ejecutar", comando="cat a"), "Ok."
    )
    line = [ACPX, "--agent", f"{BIN}/orq acp", "--approve-all", "--format", "json", "exec", "go"]
    done = subprocess.run(line, cwd=orq.project, env=orq.env, capture_output=True, text=True)
    assert done.returncode == 0 and orq.read("a") == "A", done.stdout + done.stderr
    shapes = {
        "session/update": "SessionNotification",
        "session/request_permission": "RequestPermissionRequest",
        "agentCapabilities": "InitializeResponse",
        "modes": "NewSessionResponse",
        "stopReason": "PromptResponse",
    }
    definitions, seen = json.loads(SCHEMA.read_text())["$defs"], set()
    for message in map(json.loads, done.stdout.splitlines()):
        for mark in shapes.keys() & {message.get("method"), *(message.get("result") or ())}:
            schema = {"$ref": f"#/$defs/{shapes[mark]}", "$defs": definitions}
            Draft202012Validator(schema).validate(message.get("params") or message["result"])
            seen.add(mark)
    assert seen == shapes.keys()


@pytest.mark.parametrize(
    ("old", "new"), [("", "a"), ("a\n", "a"), ("-- x\n@@ y\n", "++ x\n@@ y\n\n"), ("a\n", "")]
)
def test_a_diff_becomes_the_texts_that_it_was_made_from(old, new):
    [shown] = calls._changes(unified_diff("a b", old, new), "/p")["content"]
    assert (shown.path, shown.old_text, shown.new_text) == ("/p/a b", old or None, new)


def test_with_no_editor_it_says_so_and_does_not_hang(orq):
    assert (
        "An editor starts" in orq.run("acp", stdin=subprocess.DEVNULL, input=None, status=2).stderr
    )


def test_a_cut_diff_and_an_output_stay_text():
    [shown] = calls._changes(unified_diff("a", "1\n", "```\n") + "[... cut ...]\n", "/p")["content"]
    assert shown.content.text.startswith("````diff\n")


def test_an_editor_from_the_desktop_gets_the_login_shells_variables(tmp_path):
    (tmp_path / ".profile").write_text("echo hello\nexport KEY='a=b' OWN=shell PATH=/mine:$PATH\n")
    env = {"HOME": str(tmp_path), "SHELL": "/bin/sh", "OWN": "editor", "PATH": "/usr/bin:/bin"}
    found = from_login_shell(env)
    assert found["KEY"] == "a=b" and found["PATH"].startswith("/mine:") and "OWN" not in found
    assert from_login_shell(env | {"SHLVL": "1"}) == {}
