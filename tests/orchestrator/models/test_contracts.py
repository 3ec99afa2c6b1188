"""What holds on every protocol, through a real daemon."""

import json
from base64 import b64encode

import pytest
from harness import broken, call, error, held, once, reply_of, until
from PIL import Image

MODELS = {"anthropic": "claude-sonnet-5-6", "chat": "gpt-4.1", "responses": "gpt-4.1"}
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


@pytest.fixture(params=MODELS)
def api(request):
    return request.param


@pytest.fixture
def user(orq, model, api):
    orq.env |= model.env_for(api, MODELS[api])
    orq.write("a.txt", "alpha")
    yield orq
    assert {request.path for request in model.requests} == {PATHS[api]}


def blocks_in(request, kind):
    found = [place.block for place in request.places]
    found += [
        part
        for block in found
        if isinstance(block.get("content"), list)
        for part in block["content"]
    ]
    return [block for block in found if block.get("type") == kind]


def thoughts_in(request):
    return [block["thinking"] for block in blocks_in(request, "thinking")]


def test_calls_run_and_their_results_come_back_in_order(user, model):
    calls = ["Reading ñ.", call("leer", ruta="a.txt"), call("leer", ruta="absent")]
    model.on("go", calls, "done")
    assert user.send("go", "Ana")["text"] == "done"
    first, second = model.requests
    assert (first.agent, "leer" in first.tools) == ("Ana", True)
    assert "alpha" in second.results[0] and second.results[1].startswith("Error")
    assert second.headers["authorization"] == f"Bearer {model.key}"


def test_images_reach_the_model_from_a_tool_and_from_the_user(user, model):
    Image.new("RGB", (8, 8)).save(user.project / "a.png")
    model.on("go", [call("leer", ruta="a.png"), call("leer", ruta="a.txt")], "done")
    data = b64encode((user.project / "a.png").read_bytes()).decode()
    user.start()
    sent = user.post("/requests", text="go", attachments=[{"name": "a.png", "data": data}])
    assert user.wait(sent)["text"] == "done"
    assert [len(blocks_in(request, "image")) for request in model.requests] == [1, 2]


def test_reasoning_goes_back_and_shows_in_the_trace(user, model):
    model.on("go", reply_of(call("leer", ruta="a.txt"), thinking="First, the file."), "done")
    result = user.send("go")
    assert thoughts_in(model.requests[1]) == ["First, the file."]
    assert "← thinking First, the file." in user.run("replay", result["session"]).stdout


def test_an_overflow_is_compacted_and_only_signed_reasoning_is_lost(user, model, api):
    user.write("long.txt", "word " * 3000)
    reads = [call("leer", ruta=name) for name in ("long.txt", "a.txt")]
    too_long = error(400, "This model's maximum context length is 90000 tokens.")
    model.on("go", reads[0], reply_of(reads[1], thinking="Kept."), too_long, "done")
    result = user.send("go")
    assert result["text"] == "done"
    assert user.events(result, "model_failed")[0]["window"] == 90_000
    assert user.events(result, "memory_compacted")[0]["keep"] == 2
    assert thoughts_in(model.requests[-1]) == ([] if api == "anthropic" else ["Kept."])


def test_a_full_conversation_is_compacted_before_the_server_refuses_it(user, model):
    for n in range(4):
        user.write(f"{n}.txt", f"word{n} " * 2500)
    model.script.window = 16_000
    model.on("go", *(call("leer", ruta=f"{n}.txt") for n in range(4)), "done")
    result = user.send("go", model__window=16_000)
    assert result["text"] == "done"
    assert user.events(result, "memory_compacted") and not user.events(result, "model_failed")


def test_an_outage_is_waited_out(user, model):
    model.on("go", error(503), "done")
    assert user.send("go")["text"] == "done"


def test_a_crash_in_mid_turn_repeats_the_request_and_no_call(mortal, model, api):
    orq = mortal
    orq.env |= model.env_for(api, MODELS[api])
    write = call("escribir", ruta="b.txt", contenido="beta")
    last = held(reply_of("done", usage={"output_tokens": 100}))
    model.on("go", reply_of(write, thinking="Kept.", usage={"output_tokens": 10}), last)
    sent = orq.submit("go", yes=True)
    last.reached()
    until(lambda: orq.events(sent, "tool_returned"))
    orq.kill()
    orq.start()
    last.reached(2)
    last.release()

    result = orq.wait(sent)
    assert (result["text"], result["usage"]["output_tokens"]) == ("done", 110)
    assert (len(orq.events(sent, "tool_called")), orq.read("b.txt")) == (1, "beta")
    _, before, after = model.requests
    assert (after.path, after.data, thoughts_in(after)) == (PATHS[api], before.data, ["Kept."])


@pytest.mark.parametrize("how", ["drop", "end", "server_error"])
def test_a_cut_stream_runs_no_call_and_is_billed(user, model, how):
    model.on("go", broken(how, call("escribir", ruta="b.txt", contenido="x" * 200)), "done")
    result = user.send("go", yes=True)
    assert (result["text"], user.events(result, "tool_called")) == ("done", [])
    assert user.events(result, "model_failed")[0]["usage"]["dollars"] > 0


def test_a_reply_cut_by_its_limit_runs_no_call(user, model):
    model.on("go", once(call("leer", ruta="a.txt"), stop="max_tokens"), "done")
    result = user.send("go")
    assert (result["text"], user.events(result, "tool_called")) == ("done", [])


def test_a_refusal_fails_the_request_and_the_next_one_works(user, model):
    model.on("go", once("No.", stop="refusal"))
    model.on("again", "done")
    assert "refused" in user.send("go", "Ana")["text"]
    assert user.send("again", "Ana")["text"] == "done"


def test_the_bill_is_the_servers_count_at_the_models_prices(user, model, api):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 4000, "output_tokens": 100}
    model.on("go", reply_of("done", usage=usage | {"cache_creation_input_tokens": 0}))
    spent = user.send("go")["usage"]
    fresh, cached, output = (2, 0.1, 10) if api == "anthropic" else (2, 0.5, 8)
    assert [spent[f"{kind}_tokens"] for kind in ("input", "cache_read", "output")] == [
        *usage.values()
    ]
    assert spent["dollars"] == pytest.approx((1000 * fresh + 4000 * cached + 100 * output) / 1e6)


def test_the_budget_stops_a_request(user, model):
    model.on("go", reply_of(call("leer", ruta="a.txt"), usage={"output_tokens": 200_000}), "done")
    assert (user.send("go", budget=1)["status"], len(model.requests)) == ("limit", 1)


def test_a_model_that_takes_no_images_is_refused_once(user, model):
    Image.new("RGB", (8, 8)).save(user.project / "a.png")
    model.strict = False  # the past changes
    look = call("leer", ruta="a.png")
    model.on("go", look, error(500, "image input is not supported"), look, "done")
    assert user.send("go")["text"] == "done"
    assert [len(blocks_in(request, "image")) for request in model.requests] == [0, 1, 0, 0]


def test_a_reply_that_its_own_server_will_not_take_back_goes_without_its_reasoning(user, model):
    model.strict = False  # the past changes
    refusal = error(400, "Additional properties are not allowed - 'messages.2'")
    model.on("go", reply_of(call("leer", ruta="a.txt"), thinking="Odd."), refusal, "done")
    user.send("go")
    assert user.events(user.agents()["Ana"], "model_failed")[0]["part"] == "reasoning"
    assert user.agents()["Ana"]["status"] == "done"
    assert "Odd." not in thoughts_in(model.requests[-1])


def test_a_lower_output_limit_is_learned_from_its_refusal(user, model):
    refusal = "max_tokens is too large: 128000. gpt-4o-2024-08-06 supports at most 16384."
    model.on("go", error(400, refusal), "done")
    model.on("again", "done")
    assert [user.send(task, "Ana")["text"] for task in ("go", "again")] == ["done", "done"]
    assert [request.body.max_tokens for request in model.requests] == [128_000, 16_384, 16_384]


def test_doctor_proves_the_protocol_or_names_those_that_are_served(user, model, api):
    def finding():
        return next(one for one in user.post("/doctor") if one["check"] == "model")

    model.on("go", "done")
    user.send("go")
    assert finding()["state"] == "ok"
    other = "chat" if api == "anthropic" else "anthropic"
    model.paths = {PATHS[other]}
    found = finding()
    assert (found["state"], f"set model.api to {other}" in found["text"]) == ("error", True)


def test_a_team_on_three_protocols_survives_a_kill_with_one_wake_and_one_bill(own_orq, model):
    orq = own_orq
    orq.home.create()
    orq.home.settings.write_text(
        "".join(
            f'[models.{api}]\napi = "{api}"\nurl = "{model.url}"\nkey = "{api.upper()}_KEY"\n'
            f"window = 100000\nprice = [{n}, {10 * n}, {n}]\n"
            for n, api in enumerate(("chat", "responses"), 1)
        )
    )
    for api in ("chat", "responses"):
        orq.env[f"{api.upper()}_KEY"] = f"dummy-{api}-4711"
        (orq.home.folder / "agents").mkdir(exist_ok=True)
        (orq.home.folder / f"agents/{api}.md").write_text(f"---\nmodel: {api}\n---\n")
    orq.write("a.txt", "alpha")
    counts = {"input_tokens": 1000, "output_tokens": 100}
    counts |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}

    def turn(reply):
        return reply_of(reply, thinking="Thought.", usage=counts)

    gates = {api: held(turn(f"{api} is done")) for api in ("chat", "responses")}
    for api, gate in gates.items():
        model.on(f"part {api}", turn(call("leer", ruta="a.txt")), gate)
    opening = call("abrir", colegas=[{"tarea": f"part {api}", "tipo": api} for api in gates])
    model.on("lead", turn(opening), turn("waiting"), turn("all done"))
    sent = orq.submit("lead", "Ana", yes=True, budget=5)
    for gate in gates.values():
        gate.reached()
    until(lambda: len(orq.events(sent, "model_turn", "Ana")) == 2)
    orq.kill()
    orq.start()
    for gate in gates.values():
        gate.reached(2)
        gate.release()

    result = orq.wait(sent)
    assert (result["text"], len(orq.events(sent, "parent_woken"))) == ("all done", 1)
    assert result["usage"]["dollars"] == pytest.approx(3 * 0.003 + 2 * 0.002 + 2 * 0.004)
    for api in gates:
        _, before, after = model.asked(f"part {api}")
        assert (after.path, after.data) == (PATHS[api], before.data)
        assert thoughts_in(after) == ["Thought."]
        assert after.headers["authorization"] == f"Bearer dummy-{api}-4711"
    assert "4711" not in json.dumps(orq.events(sent))
