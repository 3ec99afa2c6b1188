"""A model that answers at once and parses nothing, so that its own time does not count."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from contenders import MODEL

USAGE = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}  # nobody compacts


class InstantModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.conversations = {}  # by the word that its task holds after BENCH

    def handle_error(self, *_):
        """Programs drop their connections when they exit."""


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        arrived, word = time.monotonic(), re.search(rb"BENCH(\w+)", body)
        conversation = call = None
        if word and re.search(rb'"tools": ?\[\{', body):  # a request for a title has no tools
            conversation = self.server.conversations[word[1].decode()]
            call = conversation.next_call(body, arrived)
        media, reply = "application/json", json.dumps(message(call))
        if re.search(rb'"stream": ?true', body):
            events = responses_stream(call) if "/responses" in self.path else messages_stream(call)
            media = "text/event-stream"
            reply = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {media}\r\ncontent-length: {len(reply)}\r\n\r\n"
        if conversation:
            conversation.replied.append(time.monotonic())
        self.wfile.write((head + reply).encode())


def new_id(prefix):
    return f"{prefix}_{time.monotonic_ns()}"


def message(call):
    block, stop = {"type": "text", "text": "done"}, "end_turn"
    if call:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call[0], "input": call[1]}
        stop = "tool_use"
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": MODEL}
    return head | {"content": [block], "stop_reason": stop, "stop_sequence": None, "usage": USAGE}


def messages_stream(call):
    whole = message(call)
    empty, delta = {"text": ""}, {"type": "text_delta", "text": "done"}
    if call:
        empty = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    return [
        {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": whole["content"][0] | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": USAGE},
        {"type": "message_stop"},
    ]


def responses_stream(call):
    content = [{"type": "output_text", "text": "done"}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        item = {"type": "custom_tool_call", "call_id": new_id("call")}
        item |= {"name": call[0], "input": call[1]}
    response = {"id": new_id("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": USAGE}},
    ]
