"""A small agent program over ACP. A prompt whose last line is a JSON list is its script.

Flags: `forgetful` cannot load, `login` needs one, `mute` never answers, `newer` has its mode
among its options, as well as a model and an effort, `codex` has Codex's modes.
 It notes what it is sent in $HOME/heard.jsonl.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME, FLAGS = Path(os.environ["HOME"]), sys.argv[1:]
OPTIONS = [
    {"optionId": f"id-{kind}", "kind": kind, "name": kind}
    for kind in ("allow_always", "reject_once", "allow_once")
]
state = {"calls": 0}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    change = {"sessionUpdate": kind, **fields}
    send(method="session/update", params={"sessionId": state["id"], "update": change})


def note(**fields):
    with open(HOME / "heard.jsonl", "a") as file:
        file.write(json.dumps({"pid": os.getpid(), **fields}) + "\n")


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def quote(path):
    for letter in Path(path).read_text():
        say(letter)


def use(ask, work, **call):
    state["calls"] += 1
    call["toolCallId"] = id = f"call {state['calls']}"
    update("tool_call", status="in_progress", **call)
    if ask:
        asked = {"sessionId": state["id"], "toolCall": {"toolCallId": id}, "options": OPTIONS}
        send(id="ask", method="session/request_permission", params=asked)
        outcome = next(m for m in map(json.loads, sys.stdin) if "result" in m)["result"]["outcome"]
        choice = outcome.get("optionId", outcome["outcome"])
        note(choice=choice)
        if choice != "id-allow_once":
            return update("tool_call_update", toolCallId=id, status="failed")
    return update("tool_call_update", toolCallId=id, status="completed", **work())


def run(command, ask=True):
    def work():
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        content = [{"type": "content", "content": {"type": "text", "text": done.stdout}}]
        return {"content": content, "rawOutput": {"metadata": {"exit": done.returncode}}}

    use(ask, work, kind="execute", title="A command", rawInput={"command": command})


def write(path, text):
    diff = {"type": "diff", "path": os.path.abspath(path), "newText": text}
    use(True, lambda: {"rawOutput": Path(path).write_text(text)}, kind="edit", content=[diff])


def ask(call):
    use(True, dict, **call)


def team(name, arguments):
    """Through the MCP server that it was given."""
    [server] = state["servers"]
    if "mcp" not in state:
        env = {variable["name"]: variable["value"] for variable in server["env"]}
        command = [server["command"], *server["args"]]
        state["mcp"] = subprocess.Popen(command, env=env, stdin=-1, stdout=-1, text=True)
        client = {"name": "fake", "version": "1"}
        mcp("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        note(tools=[tool["name"] for tool in mcp("tools/list")["tools"]])

    def work():
        note(result=mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"])
        return {}

    use(True, work, kind="other", name=f"mcp__orq__{name}", rawInput=arguments)


def mcp(method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    print(json.dumps(request), file=state["mcp"].stdin, flush=True)
    return json.loads(state["mcp"].stdout.readline())["result"]


def spent(total):
    update("usage_update", cost={"amount": total, "currency": "USD"})


def sized(tokens):
    update("usage_update", used=tokens, size=200_000)


def loop(tokens):
    """Works for ever, and says how large each model call was, unless `tokens` is 0."""
    while True:
        run("true")
        if tokens:
            sized(tokens)


def await_file(path):
    while not os.path.exists(path):
        time.sleep(0.02)


def stop(reason):
    state["stop"] = reason


def hang(deaf=False):
    """With a child in a session of its own. If `deaf`, to a cancel and, both of them, to TERM."""
    if deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    note(hanging=child.pid, token=os.environ["ORQ_AGENT_TOKEN"])
    time.sleep(600) if deaf else sys.stdin.readline()


def die():
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(7)


def flood(how):
    while True:
        if how == "words":
            say("word " * 50_000)
        else:
            sys.stdout.write("x" * 1_000_000 if how == "line" else "Segmentation fault?\n")


def nonsense():
    for line in ("not json", "[1]", '{"jsonrpc": "2.0", "id": [], "result": 1}', "[" * 100_000):
        print(line)
    send(method="session/update", params=None)
    send(method="session/update", params={"sessionId": "another", "update": {}})
    update("from_the_future")
    update("agent_message_chunk", content=7)
    update("usage_update", cost={"amount": float("nan"), "currency": "USD"})
    update("tool_call", toolCallId=[], kind=3, title="\ud800", content=[1], status="completed")


def prompt(params):
    text = params["prompt"][0]["text"]
    given = {"who": os.environ.get("WHO"), "rules": os.environ.get("OPENCODE_PERMISSION")}
    note(prompt=text, conversation=state["id"], mode=state.get("mode"), **given)
    note(chosen=state.get("chosen", {}))
    last = text.splitlines()[-1]
    for step, *arguments in json.loads(last) if last.startswith("[[") else [["say", "Noted."]]:
        globals()[step](*arguments)
    usage = {"inputTokens": 10, "outputTokens": 2, "cachedReadTokens": 4, "totalTokens": 12}
    return {"stopReason": state.pop("stop", "end_turn"), "usage": usage}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": 1,
            "agentCapabilities": {"loadSession": "forgetful" not in FLAGS},
        }
    if params.get("configId") in ("model", "effort"):
        state.setdefault("chosen", {})[params["configId"]] = params["value"]
        return {}
    if method in ("session/set_mode", "session/set_config_option"):
        state["mode"] = params.get("modeId") or f"{params['configId']}={params['value']}"
        return {}
    if method == "session/prompt":
        return prompt(params)
    state["id"] = params.get("sessionId", f"conversation-{os.getpid()}")
    state["servers"] = params["mcpServers"]
    if method == "session/load":
        say("An old answer, told again.")
    if "newer" in FLAGS:
        options = [{"value": "auto"}, {"value": "default"}]
        mode = {"id": "m", "category": "mode", "currentValue": "auto", "options": options}
        models = [{"value": "anthropic/claude-haiku-4-5"}, {"value": "home-made"}]
        model = {"id": "model", "category": "model", "options": models}
        model["currentValue"] = "anthropic/claude-sonnet-4-5"
        effort = {"id": "effort", "category": "thought_level", "options": [{"value": "low"}]}
        return {"sessionId": state["id"], "configOptions": [mode, model, effort]}
    if "codex" in FLAGS:
        offered = [{"id": id} for id in ("read-only", "workspace-write", "agent")]
        modes = {"currentModeId": "agent", "availableModes": offered}
        return {"sessionId": state["id"], "modes": modes}
    modes = {"currentModeId": "auto", "availableModes": [{"id": "auto"}, {"id": "default"}]}
    return {"sessionId": state["id"], "modes": modes}


if __name__ == "__main__":
    if "debug" in FLAGS:  # as OpenCode does
        sys.exit(print(os.environ["SETTINGS"]))
    for line in sys.stdin:
        message = json.loads(line)
        if "mute" in FLAGS:
            note(mute=True)
        elif "login" in FLAGS and message["method"] == "session/new":
            send(id=message["id"], error={"code": -32000, "message": "Authentication required"})
        elif message.get("params", {}).get("value") == "nonsense":
            send(id=message["id"], error={"code": -32602, "message": "Invalid params"})
        elif "id" in message and "method" in message:
            send(id=message["id"], result=answer(message["method"], message["params"]))
