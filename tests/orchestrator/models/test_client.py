"""The real client and SDK against servers on loopback."""

import asyncio
import json
import socket
import ssl
import subprocess
import sys
import time

import pytest
from harness import broken, call, error, held, needs, reply_of

from cli.demo.scripted import script
from cli.demo.scripted.wire import events_of, frame
from events.values import Model
from orchestrator.models import receiving
from orchestrator.models.outcome import Reply
from orchestrator.models.slots import Slots

STOPS = (
    "end_turn stop_sequence tool_use max_tokens model_context_window_exceeded pause_turn refusal "
    "schema_enforcement_failed a_future_reason"
)
HELLO = {"content": [{"type": "text", "text": "hi"}], "stop_reason": "end_turn", "usage": {}}
STREAM = b"".join(map(frame, events_of(HELLO)))


def http(body=STREAM, kind=b"text/event-stream", length=None):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n"
    return head % (kind, length or len(body)) + body


@pytest.fixture
def raw(ask):
    """Serves exact bytes, one answer a request. None drops the connection."""
    servers, writers = [], []

    def serve(*answers, **options):
        answers, heads = list(answers), []

        async def connection(reader, writer):
            writers.append(writer)
            while answers:
                heads.append(await reader.readuntil(b"\r\n\r\n"))
                await reader.readuntil(b"}]}")
                if (answer := answers.pop(0)) is None:
                    writer.close()
                    break
                writer.write(answer)

        servers.append(ask.run(asyncio.start_server(connection, "127.0.0.1", 0, **options)))
        port = servers[-1].sockets[0].getsockname()[1]
        ask.env = {"ANTHROPIC_BASE_URL": f"http{'s' * bool(options)}://127.0.0.1:{port}"}
        return heads

    yield serve
    for each in (*writers, *servers):
        each.close()


def test_the_client_can_be_imported_without_the_sdk():
    code = (
        "import sys, orchestrator.models.client; print({'anthropic', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "set()\n"


def test_every_stop_reason_comes_back_as_it_was_sent(ask, model):
    for stop in STOPS.split():
        model.on(stop, reply_of("some words, enough for two deltas", stop=stop))
        assert ask(stop).stop == stop
    assert "".join(ask.said) == "some words, enough for two deltas" * len(STOPS.split())


def test_thinking_and_unknown_blocks_come_back_exactly(ask, model):
    blocks = [
        {"type": "thinking", "thinking": "a \n", "signature": "S1"},
        {"type": "redacted_thinking", "data": "D"},
        {"type": "thinking", "thinking": "", "signature": "S2"},
        {"type": "novelty", "deep": {"n": [1, 2.5, None]}},
        {"type": "tool_use", "id": "t", "name": "leer", "input": {"ruta": "ñ"}, "caller": {"a": 1}},
    ]
    model.on("go", script.Reply(blocks=blocks))
    assert json.loads(ask().content) == blocks
    assert (ask.said, ask.thought) == ([], ["a \n"])


@pytest.mark.parametrize(
    ("name", "prompt", "dollars"),
    [
        ("claude-sonnet-5-6", 1000, (1000 * 2 + 100 * 10 + 2000 * 0.1 + 600 * 2.5 + 400 * 4) / 1e6),
        ("claude-haiku-5-5", 97_000, (9700 + 50 + 20 + 75 + 80) / 1e6),
        ("claude-haiku-5-5", 97_001, (48_500.5 + 250 + 100 + 375 + 400) / 1e6),
        ("a-local-model", 1000, 0),
    ],
)
def test_usage_is_priced_by_tier_and_cache_lifetime(ask, model, name, prompt, dollars):
    usage = {
        "input_tokens": prompt,
        "output_tokens": 100,
        "cache_read_input_tokens": 2000,
        "cache_creation_input_tokens": 1000,
        "cache_creation": {"ephemeral_1h_input_tokens": 400},
    }
    model.on("go", reply_of("ok", usage=usage))
    spent = ask(name=name).usage
    assert (spent.prompt_tokens, spent.output_tokens) == (prompt + 3000, 100)
    assert spent.dollars == pytest.approx(dollars)
    assert spent.unpriced_tokens == (0 if dollars else prompt + 1100)


def test_each_error_has_its_kind_and_is_sent_once(ask, model):
    llama = {"type": "exceed_context_size_error", "n_ctx": 4096}
    vllm = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
    studio = "However, the model is loaded with context length of only 2048 tokens"
    cases = [
        *((error(status), "final", 0) for status in (400, 401, 402, 403, 404)),
        *((error(status), "passing", 0) for status in (408, 409, 429, 500, 503, 529)),
        *((broken(how), "passing", 0) for how in ("drop", "end", "overloaded_error", "api_error")),
        (broken("invalid_request_error"), "final", 0),
        (error(429, "Spent", error_code="enforced_spend_limit_reached"), "final", 0),
        (error(429, "Too many input tokens a minute"), "passing", 0),
        (error(500, "image input is not supported"), "unsupported", 0),
        (reply_of(error(500), headers={"x-should-retry": "false"}), "final", 0),
        (error(413), "overflow", 0),
        (error(400, "Too much media: 0 document pages + 107 images > 100"), "overflow", 0),
        (error(400, "too many images and documents: 120 + 0 > 100"), "overflow", 0),
        (error(400, "900 > 800", error_code="request_json_values_limit_exceeded"), "overflow", 0),
        (error(400, "prompt is too long: 201000 tokens > 200000 maximum"), "overflow", 200_000),
        (error(400, "Nope", **llama), "overflow", 4096),
        (error(500, "Nope", **llama), "overflow", 4096),
        (error(400, vllm), "overflow", 8192),
        (error(500, studio), "overflow", 2048),
        (error(400, "the input length exceeds the context length"), "overflow", 0),
        (
            error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
            "signature",
            0,
        ),
    ]
    for n, (reply, kind, window) in enumerate(cases):
        model.on("go", reply)
        failure = ask(env=model.env | {"ANTHROPIC_API_KEY": f"unpaused-{n}"})
        assert (failure.kind, failure.window, len(model.requests)) == (kind, window, n + 1), reply


def test_an_error_never_quotes_the_key(ask, model):
    model.on("go", error(401, f"bad key {model.key}"))
    assert ask().message == (
        "The model's server answered 401: bad key [masked]. Check ANTHROPIC_API_KEY."
    )


def test_a_rate_limit_pauses_those_credentials_and_no_others(ask, model):
    model.on("go", error(429, retry_after=3600), "ok")

    async def three_at_once():
        return await asyncio.gather(*(ask.start(concurrency=1) for _ in range(3)))

    for failure in [*ask.run(three_at_once()), ask()]:
        assert failure.kind == "passing"
        assert 3500 < failure.wait_seconds <= 3600
    assert len(model.requests) == 1
    assert ask(env=model.env | {"ANTHROPIC_API_KEY": "another"}).stop == "end_turn"


def test_a_pause_ends_by_itself(ask, model):
    model.on("go", reply_of(error(429), headers={"retry-after-ms": "50"}), "ok")
    time.sleep(ask().wait_seconds)
    assert ask().stop == "end_turn"


def test_each_timeout_names_its_setting(ask, model):
    model.on("slow", held("never"))
    model.on("stalls", broken("stall"))
    assert "raise model.first_byte_seconds" in ask("slow", first_byte_seconds=0.05).message
    assert "raise model.idle_seconds" in ask("stalls", idle_seconds=0.05).message


def test_reading_a_long_prompt_is_not_idleness(ask, model):
    model.on("go", reply_of("ok", seconds=0.6))
    assert ask(idle_seconds=0.3).stop == "end_turn"


def test_time_in_the_queue_counts_against_no_timeout(ask, model):
    model.on("first", first := held("one"))
    model.on("second", "two")

    async def both():
        turns = [
            asyncio.create_task(ask.start("first", concurrency=1)),
            asyncio.create_task(ask.start("second", concurrency=1, first_byte_seconds=1.5)),
        ]
        await asyncio.to_thread(first.reached)
        await asyncio.sleep(1.6)
        assert len(model.requests) == 1
        first.release()
        return await asyncio.gather(*turns)

    assert [reply.stop for reply in ask.run(both())] == ["end_turn", "end_turn"]


def test_one_senders_limit_holds_up_no_sender_who_set_another(ask, model):
    model.on("slow", slow := held("ok"), forever=True)
    model.on("go", "ok")

    async def beside_a_full_queue():
        narrow = [asyncio.create_task(ask.start("slow", concurrency=1)) for _ in range(2)]
        await asyncio.to_thread(slow.reached)
        try:
            return await asyncio.wait_for(ask.start("go", concurrency=2), 10), len(model.requests)
        finally:
            slow.release()
            await asyncio.gather(*narrow)

    reply, asked = ask.run(beside_a_full_queue())
    assert (reply.stop, asked) == ("end_turn", 2)


def test_sessions_take_turns_at_the_slots_and_a_cancelled_waiter_loses_none():
    async def scene():
        slots, order = Slots(1), []

        async def turn(session):
            await slots.take(session)
            order.append(session)
            slots.give_back()

        await slots.take("x")
        turns = [asyncio.create_task(turn(session)) for session in "zyaaabbc"]
        await asyncio.sleep(0)
        turns[1].cancel()
        slots.give_back()
        turns[0].cancel()  # granted, but not yet running
        await asyncio.gather(*turns, return_exceptions=True)
        return "".join(order), slots.held

    assert asyncio.run(scene()) == ("abcaba", 0)


def test_cancelling_a_turn_frees_its_slot(ask, model):
    model.on("slow", slow := held("never"))
    model.on("go", call("leer", ruta="a"))

    async def cancelled():
        turn = asyncio.create_task(ask.start("slow", concurrency=1))
        await asyncio.to_thread(slow.reached)
        turn.cancel()
        await asyncio.wait([turn])
        return turn.cancelled()

    assert ask.run(cancelled())
    assert ask(concurrency=1).stop == "tool_use"


def test_a_redirect_is_not_followed(ask, model):
    elsewhere = f"{model.url}/v1/messages?again"
    model.on("go", reply_of(error(307), headers={"location": elsewhere}), "followed")
    assert ask().message == f"The model's server redirects to {elsewhere}. Set that address."
    assert len(model.requests) == 1


def test_only_the_senders_credentials_and_headers_are_sent(ask, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-daemons")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Daemon: 1")
    model.on("go", "ok")
    ask(env=model.env | {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue"})
    ask(env={"ANTHROPIC_BASE_URL": f"{model.url}/v1/"})
    keyed, keyless = (request.headers for request in model.requests)
    assert (keyed["authorization"], keyed["x-team"]) == (f"Bearer {model.key}", "blue")
    assert "x-daemon" not in keyed
    assert not {"authorization", "x-team", "x-daemon"} & keyless.keys()


def test_a_profile_in_the_senders_home_supplies_the_token(ask, model, tmp_path):
    files = {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": "dummy-token"},
    }
    for folder, content in files.items():
        file = tmp_path / ".config/anthropic" / folder / "work.json"
        file.parent.mkdir(parents=True, mode=0o700)
        file.write_text(json.dumps(content))
        file.chmod(0o600)
    model.on("go", "ok")
    env = {"HOME": str(tmp_path), "ANTHROPIC_PROFILE": "work", "ANTHROPIC_BASE_URL": model.url}
    assert isinstance(reply := ask(env=env), Reply), reply
    assert model.requests[0].headers["authorization"] == "Bearer dummy-token"


def test_a_dropped_kept_alive_connection_is_retried_but_a_fresh_one_is_not(ask, raw):
    heads = raw(None, http(), None, http())
    assert (ask().kind, len(heads)) == ("passing", 1)
    assert (ask().stop, ask().stop, len(heads)) == ("end_turn", "end_turn", 4)


def test_a_server_that_is_down_is_named_and_waited_for(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        failure = ask(env={"ANTHROPIC_BASE_URL": url})
    assert failure.kind == "passing"
    assert url in failure.message


def test_a_whole_reply_is_accepted_although_the_server_never_closes(ask, raw, monkeypatch):
    monkeypatch.setattr(receiving, "CLOSING_SECONDS", 0.01)
    raw(http(length=len(STREAM) + 1))
    assert ask().stop == "end_turn"


def test_a_web_page_is_not_waited_out_but_a_garbled_stream_is(ask, raw):
    raw(http(b"<html>", b"text/html"), http(b"data: {nonsense\n\n"))
    assert (ask().kind, ask().kind) == ("final", "passing")


@pytest.mark.parametrize("bound", ["MAX_STREAM_BYTES", "MAX_CONTENT_BYTES"])
def test_a_reply_has_a_size_bound(ask, model, monkeypatch, bound):
    monkeypatch.setattr(receiving, bound, 5000)
    model.on("go", "x" * 6000)
    assert "too large" in ask().message


def test_tls_is_verified_with_the_senders_authority(ask, raw, tmp_path):
    needs("openssl")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *words.split(), *files], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    raw(http(), ssl=context)
    failure = ask()
    assert failure.kind == "final"
    assert "SSL_CERT_FILE" in failure.message
    assert ask(env=ask.env | {"SSL_CERT_FILE": str(certificate)}).stop == "end_turn"


def test_a_wrong_tls_set_up_fails_at_once_and_names_the_cause(ask, model):
    env = {"ANTHROPIC_BASE_URL": model.url.replace("http:", "https:")}
    for more, cause in (({}, "does not speak TLS"), ({"SSL_CERT_FILE": "/absent"}, "/absent")):
        failure = ask(env=env | more)
        assert (failure.kind, cause in failure.message) == ("final", True), failure


def test_the_senders_proxy_carries_the_request(ask, raw):
    heads = raw(http())
    proxy = ask.env["ANTHROPIC_BASE_URL"]
    assert ask(env={"ANTHROPIC_BASE_URL": "http://model.invalid", "http_proxy": proxy}).stop
    assert heads[0].startswith(b"POST http://model.invalid/v1/messages ")


def test_a_window_comes_from_settings_then_the_catalog_then_the_server(ask, model):
    model.script.window = 8000
    assert ask.describe("claude-haiku-4-5") == Model(
        "claude-haiku-4-5", 200_000, 64_000, thinking="budget"
    )
    assert ask.describe("local") == Model("local", 8000, 2000)
    assert ask.describe("local", window=400, max_output=9000) == Model("local", 400, 100)
    ask.env = {"ANTHROPIC_BASE_URL": f"{model.url}/no-listing"}
    assert ask.describe("local") == Model("local", 32_768, 8192)
