"""A gateway that nobody here wrote, between orq in each protocol and the scripted model."""

import json
import re
import socket
import subprocess
from contextlib import closing

import pytest
from harness import TOOLS, ModelServer, call, error, needs, reply_of, scrubbed, until

PROXY = TOOLS / "litellm/bin/litellm"
KEY = "sk-dummy-gateway-4711"
NAME = "anthropic/claude-sonnet-4-6"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    needs(PROXY)
    folder = tmp_path_factory.mktemp("litellm")
    with closing(ModelServer()) as behind, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # it cannot say which port it took
        port = unused.getsockname()[1]
        unused.close()
        target = {"model": NAME, "api_base": behind.url, "api_key": behind.key}
        config = {
            "model_list": [{"model_name": NAME, "litellm_params": target}],
            "general_settings": {"master_key": KEY},
            "router_settings": {"num_retries": 0},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        offline = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS")
        env = scrubbed(folder / "home") | dict.fromkeys(offline, "True")
        words = f"--config config.yaml --host 127.0.0.1 --port {port} --telemetry False".split()
        log = folder / "log"

        def ready():
            assert proxy.poll() is None, log.read_text()
            return re.search("Uvicorn running", log.read_text())

        with log.open("w") as out:
            proxy = subprocess.Popen([PROXY, *words], cwd=folder, env=env, stdout=out, stderr=out)
        with proxy:
            try:
                until(ready, 200)
                yield f"http://127.0.0.1:{port}", behind
            finally:
                proxy.kill()


def test_calls_thinking_overflow_and_the_budget_pass_through_it_in_each_protocol(orq, gateway):
    url, behind = gateway
    orq.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    orq.write("a.txt", "alpha")
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 4000, "output_tokens": 100}
    counts |= {"cache_creation_input_tokens": 0, "cache_creation": None}
    for api in ("anthropic", "chat", "responses"):
        first = reply_of(["Reading.", call("leer", ruta="a.txt")], thinking="Hm.", usage=counts)
        too_long = error(400, "prompt is too long: 300000 tokens > 200000 maximum")
        behind.on(f"go {api}", first, too_long, "done")
        result = orq.send(
            f"go {api}", new=True, model=NAME, model__api=api, model__url=url, budget=1
        )
        failures = orq.events(result, "model_failed")
        # Over Responses it refuses the cache key, and keeps the signature of thinking to itself.
        lossy = api == "responses"
        expected = ["cache", "overflow"] if lossy else ["overflow"]
        assert [one.get("part", one["kind"]) for one in failures] == expected, api
        second = behind.asked(f"go {api}")[1]
        assert (result["text"], "alpha" in second.results[0]) == ("done", True)
        assert lossy or "Hm." in [place.block.get("thinking") for place in second.places], api
        spent = orq.events(result, "model_turn")[0]["usage"]
        assert spent["dollars"] == pytest.approx((1000 * 3 + 4000 * 0.3 + 100 * 15) / 1e6), api
