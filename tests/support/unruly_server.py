"""A stdio MCP server whose tools misbehave on request. It lists one tool a page.

As older servers do, it dies of a method that it does not know. With the flag `new`, it knows only
the handshake of 2026.
"""

import json
import os
import sys
import time

OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}}
NAMES = ("echo", "a.b", "a_b", "long" * 30, "hang", "die", "huge", "chatter", "env")
NEW = "new" in sys.argv
FRESH = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if NEW else {}
TOOLS = [{"name": name, "inputSchema": OBJECT} for name in NAMES]
TOOLS.append({"name": "bad", "inputSchema": {"type": "object", "properties": {"n": {"type": 3}}}})


def called(name):
    with open("calls", "a") as calls:
        print(name, file=calls)
    if name == "hang":
        time.sleep(600)
    if name == "die":
        sys.exit(f"no luck with {os.environ['DB_TOKEN']}")
    while name in ("huge", "chatter"):
        sys.stdout.write("x" * 100_000 if name == "huge" else "not JSON\n")
    return json.dumps(dict(os.environ)) if name == "env" else f"{name} {os.getpid()}"


for line in sys.stdin:
    asked = json.loads(line)
    params = asked.get("params") or {}
    if NEW and asked["method"] == "server/discover":
        answer = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    elif NEW and asked["method"] == "initialize":
        answer = {"error": {"code": -32022, "message": "Unsupported protocol version"}}
    elif asked["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}}
        answer = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif asked["method"] == "tools/list":
        page = len(params["cursor"]) + 1 if "cursor" in params else 0  # the first cursor is empty
        more = {"nextCursor": "x" * page} if TOOLS[page + 1 :] else {}
        answer = {"result": {"tools": [TOOLS[page]], **more}}
    elif asked["method"] == "tools/call":
        answer = {"result": {"content": [{"type": "text", "text": called(params["name"])}]}}
    elif "id" in asked:
        sys.exit("no such method")
    if "id" in asked:
        answer.get("result", {}).update(FRESH)
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
