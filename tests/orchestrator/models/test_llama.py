"""A server that nobody here wrote. Its tiny model proves the protocol, not the quality of work."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import TOOLS, needs, scrubbed, until

SERVER = TOOLS / "llama/env/bin/llama-server"
WEIGHTS = TOOLS / "llama/model.gguf"
TEMPLATE = Path(__file__).with_name("chatml.jinja")
WINDOW_TOKENS = 1024
# One tool keeps the prompt short, and reading it is most of this test's time.
READER = "---\nname: reader\ndescription: Reads.\ntools: leer\n---\n"
CALL = '<tool_call>\n{"name": "leer", "arguments": {"ruta": "file.txt"}}\n</tool_call>'


@pytest.fixture
def llama(tmp_path):
    needs(SERVER, WEIGHTS)
    options = (
        f"--host 127.0.0.1 --port 0 -c {WINDOW_TOKENS} -np 1 -t 1 --temp 0 --no-warmup --jinja"
    )
    command = [SERVER, "-m", WEIGHTS, "--chat-template-file", TEMPLATE, *options.split()]
    for word in (" a", " the", " to", " for"):  # it rambles: stop its prose early
        command += ["--reverse-prompt", word]
    log = tmp_path / "llama.log"

    def address():
        assert server.poll() is None, log.read_text()
        return re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text())

    env = scrubbed(tmp_path / "home")
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, env=env) as server:
        try:
            yield until(address)[1]
        finally:
            server.kill()


@pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])
def test_a_real_call_overflows_a_real_window_is_compacted_and_replays(orq, llama, api):
    orq.env |= {"ORQ_MODEL_API": api, "OPENAI_BASE_URL": f"{llama}/v1"}
    orq.env |= {"ANTHROPIC_BASE_URL": llama, "ANTHROPIC_API_KEY": "", "ORQ_MODEL": "smol"}
    # orq is told of more room than there is, so only the server's refusal can start a compaction.
    orq.env |= {"ORQ_MODEL_WINDOW": "100000", "ORQ_MODEL_MAX_OUTPUT": "40"}
    orq.write(".claude/agents/reader.md", READER)
    orq.write("file.txt", "".join(f"line {n}\n" for n in range(500)))
    words = ("send", "Ana", CALL, "--type", "reader", "--max-turns", 2, "--json")
    result = json.loads(orq.spawn(*words).communicate()[0])
    assert result["status"] in ("done", "limit"), result["text"]

    replayed = orq.run("replay", result["session"], "--json").stdout.splitlines()
    events = [json.loads(line) for line in replayed]
    first = {event["type"]: event for event in reversed(events)}
    assert first["model_turn"]["stop"] == "tool_use"
    assert first["model_turn"]["usage"]["input_tokens"] > 100
    assert first["tool_returned"]["text"].startswith("line 0\nline 1\n")
    refusal, compacted = first["model_failed"], first["memory_compacted"]
    assert (refusal["kind"], refusal["window"]) == ("overflow", WINDOW_TOKENS)
    assert refusal["seq"] < compacted["seq"]
    assert "model_turn" in [event["type"] for event in events if event["seq"] > compacted["seq"]]
    assert "← call leer" in orq.run("replay", result["session"]).stdout
    assert "line 499" not in orq.run("replay", result["session"], "--messages").stdout
