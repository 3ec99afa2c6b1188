"""The scripted model is as strict as the real API, and finds its place from content alone."""

import json
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from harness import call, error, reply_of

MARK = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}
LONG = "word " * 600
USE = {"type": "tool_use", "id": "t", "name": "leer", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "x"}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def user(*blocks):
    return {"role": "user", "content": [text(b) if isinstance(b, str) else b for b in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def post(url, *messages, **fields):
    body = json.dumps({"model": "m", "max_tokens": 9, "messages": messages} | fields).encode()
    try:
        return json.load(build_opener(ProxyHandler({})).open(f"{url}/v1/messages", body))
    except HTTPError as refusal:
        return json.load(refusal)


def turn(model, messages, **fields):
    """Adds the model's turn, and the user's answer to it."""
    reply = post(model.url, *messages, **fields)
    calls = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
    answers = [RESULT | {"tool_use_id": id} for id in calls]
    messages += [assistant(*reply["content"]), user(*answers or ["and?"])]
    return reply


def test_it_refuses_what_the_api_refuses(model):
    model.strict = False
    model.on("", "ok", forever=True)
    go, asked = user("go"), assistant(USE)
    cases = [
        ([user(" ")], "non-whitespace"),
        ([go, assistant(), go], "non-empty"),
        ([go, assistant("so")], "must end with a user"),
        ([go, asked, go], "no tool_result"),
        ([go, asked, user("first", RESULT)], "no tool_result"),
        ([go, asked, user(RESULT, RESULT)], "unexpected tool_use_id"),
        ([go, asked, user(RESULT | {"content": ""})], "needs content"),
        ([go, asked, user(RESULT), asked, user(RESULT)], "unique"),
        ([go, assistant(USE | {"input": []}), user(RESULT)], "input object"),
        ([user(*[text("a", cache_control=MARK)] * 5)], "maximum of 4"),
        ([user(text("a", cache_control=MARK), text("b", cache_control=HOUR))], "must not come"),
        ([user({"type": "text"})], "malformed"),
        ([], "must end with a user"),
    ]
    for messages, cause in cases:
        assert cause in post(model.url, *messages)["error"]["message"]
    assert len(model.faults) == len(cases)
    assert "content" in post(model.url, go, asked, user(RESULT), user("adjacent"))
    model.script.window = 100
    assert "> 100 maximum" in post(model.url, user(LONG))["error"]["message"]


def test_a_signature_binds_thinking_to_everything_before_it(model):
    model.strict = False
    model.on("go", reply_of(call("leer"), thinking="hm"), forever=True)
    messages = [user("go")]
    for _ in range(3):
        turn(model, messages)

    def without_thinking(n):
        return [*messages[:n], assistant(messages[n]["content"][1]), *messages[n + 1 :]]

    assert "content" in post(model.url, *without_thinking(1))
    assert "signature" in post(model.url, *without_thinking(3))["error"]["message"]
    assert "signature" in post(model.url, *messages, system="new")["error"]["message"]


def test_the_cache_is_read_within_its_lookback_lifetime_and_minimum(model):
    model.on("", "ok", forever=True)

    def read(*blocks, at=0, mark=MARK):
        model.clock = lambda: at
        usage = post(model.url, user(*blocks), cache_control=mark)["usage"]
        return usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]

    assert read("short") == read("short") == (0, 0)
    _, size = read(LONG)
    assert read(LONG, *"a" * 19, at=299)[0] == size > 512
    assert read(LONG, *"b" * 20, at=299)[0] == 0
    assert read(LONG, at=598) == (size, 0)
    assert read(LONG, at=899, mark=HOUR) == (0, size)
    assert read(LONG, at=4000) == (size, 0)


def test_a_conversation_keeps_its_place_across_faults_tasks_and_a_compaction(model):
    model.on("one", error(529), call("leer"), "first")
    model.on("two", call("leer"), call("buscar"), "second")
    messages = [user("two is not the task", "one")]
    assert post(model.url, *messages)["error"]["type"] == "overloaded_error"
    turn(model, messages)
    assert turn(model, messages)["content"] == [text("first")]
    messages[-1] = user("two")
    turn(model, messages)
    [summary] = post(model.url, *messages, user("Summarise the conversation."))["content"]
    messages = [user(summary["text"]), user("two")]
    assert turn(model, messages)["content"][0]["name"] == "buscar"
    assert turn(model, messages)["content"] == [text("second")]
    assert "no reply 4 for the task 'two'" in post(model.url, *messages)["error"]["message"]


@pytest.mark.parametrize("kept", [0, 2])
def test_a_turn_kept_after_a_summary_is_not_counted_twice(model, kept):
    model.on("go", "one", "two", "three")
    messages = [user("go")]
    turn(model, messages)
    [summary] = post(model.url, *messages, user("Summarise the conversation."))["content"]
    messages = [user(summary["text"], "go"), *messages[3 - kept :]]
    assert [turn(model, messages)["content"] for _ in "12"] == [[text("two")], [text("three")]]


def test_a_task_matches_however_its_accents_and_spaces_are_encoded(model):
    model.on("un an\u0303o\xa0más\n", "ok")
    assert post(model.url, user("un año más"))["content"] == [text("ok")]


def test_one_task_can_have_a_reply_for_each_agent(model):
    model.on("go", "anyone")
    model.on("go", "Bruno's", agent="Bruno")
    for name, reply in (("Bruno", "Bruno's"), ("Carla", "anyone")):
        system = [text("Rules."), text(f"You are {name}, a colleague.")]
        assert post(model.url, user("go"), system=system)["content"] == [text(reply)]


def test_the_harness_notices_a_request_that_rewrites_its_past(model):
    model.on("go", call("leer"), forever=True)
    messages = [user("go")]
    turn(model, messages)
    turn(model, messages)
    assert model.faults == []
    messages[2]["content"][0]["content"] = "shortened"
    turn(model, messages)
    assert model.faults.pop() == "Request 2 does not extend an earlier one"


def serve(path):
    command = [sys.executable, "-P", "-m", "cli.demo.scripted", path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_script_file_is_served_as_people_save_it(tmp_path):
    file = tmp_path / "script.toml"
    file.write_bytes(b'\xef\xbb\xbf[[task]]\r\ntext = "go"\r\n[[task.reply]]\r\ntext = "ok"\r\n')
    with serve(file) as server:
        try:
            assert post(server.stdout.readline().strip(), user("go"))["content"] == [text("ok")]
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_wrong_script_gets_one_line_that_names_the_place(tmp_path):
    (file := tmp_path / "script.toml").write_text('[[task]]\nreply = [{txet = "ok"}]')
    with serve(file) as server:
        [line] = server.communicate()[1].splitlines()
    assert server.returncode == 2
    assert "`txet`" in line
    assert "task[0].reply[0]" in line
