"""What a server refuses of orq's own making is left out once, and stays out."""

import pytest
from harness import call, error, reply_of
from PIL import Image

from cli.demo.scripted.script import Reply
from events import kinds as e
from events.values import Model, Profile, Prompt, Terms
from orchestrator.models.failures import failure_of
from orchestrator.models.server import Server
from orchestrator.rules import compaction
from orchestrator.rules.request_body import turn_of
from projections.state.fold import fold
from projections.state.session import Session


@pytest.mark.parametrize(
    ("status", "said", "expected"),
    [
        (429, {"code": "insufficient_quota"}, "final"),
        (429, {"type": "exceeded_current_quota_error"}, "final"),
        (429, "Insufficient balance or no resource package. Please recharge.", "final"),
        (429, "You exceeded your current quota. Please retry in 20s.", "passing"),
        (400, "Your request exceeded model token limit: 262144", "overflow"),
        (400, "capability_rejected: prompt_too_long", "overflow"),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", "overflow"),
        (400, "The input token count exceeds the maximum number of tokens allowed", "overflow"),
        (400, {"code": "invalid_encrypted_content"}, "signature"),
        (404, "No endpoints found that support image input", "images"),
        (400, "You uploaded an unsupported image.", "image"),
        (
            400,
            "Function call is missing a thought_signature in functionCall parts.",
            "unsigned_call",
        ),
        (400, "thinking is enabled but reasoning_content is missing in a message", "no_reasoning"),
        (400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", "max_tokens_name"),
        (400, "max_tokens: 128000 > 64000, which is the maximum allowed", "max_tokens"),
        (400, "Unrecognized request argument supplied: stream_options", "stream_options"),
        (400, "'messages.2' : property 'reasoning_content' is unsupported", "reasoning"),
        (400, "Additional properties are not allowed ('x') - 'messages.2'", "reasoning"),
        (400, {"message": "Invalid value: 'odd_call'.", "param": "input[2]"}, "reasoning"),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, R", "overflow"),
        (429, "Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 9", "passing"),
        (400, "Tools with reasoning_effort are not supported. Use /v1/responses.", "final"),
    ],
)
def test_each_servers_wording_is_understood(status, said, expected):
    body = [{"error": said if isinstance(said, dict) else {"message": said}}]
    failure = failure_of(status, body, {}, Server("http://a.invalid", "chat"))
    assert (failure.parts[0] if failure.parts else failure.kind) == expected


@pytest.mark.parametrize(
    ("said", "sent"),
    [
        ("system.0.cache_control: Extra inputs are not permitted", b"cache_control"),
        ("thinking.type: Input should be 'enabled'", b'"thinking"'),
        ("This model does not support the effort parameter.", b'"effort"'),
    ],
)
def test_a_refused_field_is_left_out_from_then_on(orq, model, said, sent):
    model.on("go", error(400, said), "done")
    model.on("again", error(400, said))
    assert [orq.send(task, "Ana")["status"] for task in ("go", "again")] == ["done", "failed"]
    assert [sent in request.data for request in model.requests][:3] == [True, False, False]


def test_a_server_that_refuses_only_the_top_mark_still_caches_the_conversation(orq, model):
    orq.write("long.txt", "word " * 3000)
    refusal = error(400, "cache_control: Extra inputs are not permitted")
    model.on("go", refusal, call("leer", ruta="long.txt"), call("leer", ruta="absent"), "done")
    assert orq.send("go")["text"] == "done"
    *_, before, last = model.requests
    assert "cache_control" not in last.json
    assert last.usage["cache_read_input_tokens"] == before.tokens


def test_a_gateway_that_reads_only_x_api_key_gets_the_key_there(orq, model):
    model.on("go", error(401, "x-api-key header is required"), "done")
    assert orq.send("go")["text"] == "done"
    headers = model.requests[-1].headers
    assert (headers["x-api-key"], "authorization" in headers) == (model.key, False)


def test_unsigned_thinking_goes_back_also_after_a_compaction(orq, model):
    orq.write("long.txt", "word " * 3000)
    unsigned = {"type": "thinking", "thinking": "Unsigned.", "signature": ""}
    second = Reply(blocks=[unsigned], calls=[{"leer": {"ruta": "absent"}}])
    model.on("go", call("leer", ruta="long.txt"), second, error(400, "prompt is too long"), "done")
    assert orq.events(orq.send("go"), "memory_compacted")
    for request in (model.requests[2], model.requests[-1]):
        assert unsigned in [place.block for place in request.places]


def test_a_refused_image_goes_and_the_others_and_every_turn_stay(orq, model):
    model.strict = False  # the past changes
    for n in range(3):
        Image.new("RGB", (8, 8 + n)).save(orq.project / f"{n}.png")
    looks = reply_of([call("leer", ruta=f"{n}.png") for n in range(3)], thinking="Look.")
    details = {"error_code": "media_processing_failed", "paths": ["messages.2.content.1.content.1"]}
    model.on("go", looks, error(400, "Could not be read", details=details), "done")
    model.on("again", "done")
    assert [orq.send(task, "Ana")["text"] for task in ("go", "again")] == ["done", "done"]
    results = model.requests[-1].messages[2].blocks
    assert [result["content"][1]["type"] for result in results] == ["image", "text", "image"]
    assert not [fault for fault in model.faults if "refuse" in fault]


def started(*events):
    prompt = Prompt("", {"leer": "read"})
    terms = Terms("", Model("m", 200_000, 1000), prompt)
    opening = [
        e.AgentOpened("/p", Profile(prompt, "/p"), agent="A"),
        e.RequestReceived("go", 1, terms=terms, agent="A"),
        e.RequestStarted(1, agent="A"),
    ]
    session = fold(Session("s"), [*opening, *events])
    assert not session.damaged
    return session, session.first


def reading(n, at=0.0, image=None):
    content = b'[{"type":"tool_use","id":"c%d","name":"leer","input":{}}]' % n
    yield e.ModelTurn(content, "tool_use", at=at, agent="A")
    yield e.ToolReturned(f"c{n}", "read", image=image, agent="A")


def test_the_bytes_of_images_keep_no_turn_out_of_a_summary():
    image = e.Image("image/png", "A" * 1_200_000)
    session, agent = started(*(event for n in range(4) for event in reading(n, image=image)))
    asked = compaction.shrink(session, agent)
    assert len(agent.memory.messages) - asked.skip - asked.omit >= 2


@pytest.mark.parametrize(("pause", "long"), [(60, False), (600, True), (86_400, False)])
def test_the_cache_lasts_an_hour_for_an_agent_that_pauses_for_less(pause, long):
    session, agent = started(*reading(0, at=1e9), *reading(1, at=1e9 + pause))
    assert turn_of(session, agent, b"").long_cache == long
