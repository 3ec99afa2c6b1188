"""A stdio MCP server that lists the tools in a JSON file, exactly as they are written there.

A call is answered with its `result` argument if it has one. With `write`, it makes that file.
"""

import json
import os
import sys
from pathlib import Path

listing = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def called(name, given):
    if "write" in given:
        Path(given["write"]).write_text(name)
    if given.get("changed"):
        send(method="notifications/tools/list_changed")
    said = json.dumps({"tool": name, "given": given, "cwd": os.getcwd(), "argv": sys.argv})
    return given.get("result", {"content": [{"type": "text", "text": said}]})


for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "listed", "version": "1"},
            "instructions": "Dates are in UTC.",
        }
    elif asked["method"] == "tools/list":
        result = {"tools": json.loads(listing.read_text()), "nextCursor": None}
    elif asked["method"] == "tools/call":
        result = called(asked["params"]["name"], asked["params"].get("arguments", {}))
    if "id" in asked:
        send(id=asked["id"], result=result)
