"""Which server a model's name leads to, what it costs, and that a budget always binds."""

import subprocess
import sys

import pytest
from harness import ApiError, ModelServer, call, error, reply_of

from events.home.paths import Home
from events.values import Model
from orchestrator.errors import BadInput
from orchestrator.models.catalog import known, tiers_of
from orchestrator.models.choice import choice_of, described, server_for
from orchestrator.models.server import server_of
from orchestrator.settings.load import load
from orchestrator.settings.trust import Repository, trust
from projections.views.spans import Spans

KEYS = {"ANTHROPIC_API_KEY": "for-anthropic", "OPENAI_API_KEY": "for-openai", "OWN_KEY": "own"}


@pytest.fixture
def setup(tmp_path):
    def read(user, env=None, **flags):
        read.home.settings.write_text(user)
        return load(read.home, str(read.project), env or {}, flags)

    read.home, read.project = Home(tmp_path / "state"), tmp_path / "project"
    read.home.create()
    read.project.mkdir()
    return read


def spans_of(orq, sent):
    with orq.daemon.read() as reader:
        events = reader.events(sent["session"], [])
        return [span for span in map(Spans(sent["session"]).feed, events) if span]


@pytest.fixture
def second():
    server = ModelServer()
    yield server
    server.close()
    assert not (server.strict and server.faults), server.faults


@pytest.mark.parametrize(
    ("name", "url", "dollars"),
    [
        ("anthropic/claude-sonnet-4.5", "", 3),
        ("anthropic/claude-sonnet-4.5", "https://openrouter.ai/api/v1", 3),
        ("openrouter/anthropic/claude-sonnet-4.5", "", 3),
        ("us.anthropic.claude-sonnet-4-6", "", 3.3),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", 3.3),
        ("vertex_ai/claude-sonnet-4-5@20250929", "", 3),
        ("Team-Claude-Opus-5.6", "", 4),
        ("claude-4.5-haiku", "", 1),
        ("openai/gpt-4.1", "", 2),
        ("gpt-4.1", "https://api.openai.com/v1", 2),
        ("claude-sonnet-9-9", "", None),
        ("claude-sonnet-5-6", "https://api.deepseek.com/anthropic", None),
        ("ollama/gpt-oss-20b", "", None),
        ("qwen3:8b", "", None),
        ("deepseek-r1:8b", "", None),
        ("deepseek-r1:latest", "", None),
    ],
)
def test_a_price_is_found_under_a_gateways_spelling_or_is_unknown(name, url, dollars):
    tiers = tiers_of(Model(name, 1, 1), url)
    assert (tiers and tiers[-1][1][0] * 1e6) == pytest.approx(dollars)
    assert not dollars or known(name, url).window >= 200_000


@pytest.mark.parametrize(
    ("name", "wanted", "expected"),
    [
        ("sonnet", "", (128_000, "adaptive", "high")),
        ("anthropic/claude-opus-4.6", "xhigh", (128_000, "adaptive", "high")),
        ("claude-opus-4-5-20251101", "max", (64_000, "budget", "high")),
        ("claude-haiku-4-5", "low", (64_000, "budget", "")),
        ("claude-sonnet-9-9", "max", (66_666, "adaptive", "max")),
    ],
)
def test_claude_gets_its_whole_output_thinking_and_an_effort_that_it_has(
    setup, name, wanted, expected
):
    loaded = setup(f'[model]\nname = "{name}"\neffort = "{wanted}"')
    choice = choice_of(loaded, loaded.settings.model.name)
    model, _, notes = described(choice, server_of(KEYS), (0, 0))
    assert (model.max_output, model.thinking, model.effort) == expected
    assert any("no effort" in note for note in notes) == (wanted not in ("", model.effort))


def test_a_price_for_one_model_is_not_used_for_a_known_one_chosen_later(setup):
    user = '[model]\nname = "local"\nprice = 0'
    assert choice_of(setup(user), "local").spec.price == (0, 0)
    assert choice_of(setup(user, model="opus"), "claude-opus-5-6").spec.price == ()


@pytest.mark.parametrize(
    ("user", "chosen", "applies"),
    [
        ('name = "local"', "claude-sonnet-9-9", False),
        ('name = "local"', "cloud", False),
        ('name = "gpt-4.1"', "gpt-4.1", True),
        ("", "local", True),
        ("", "claude-sonnet-5-6", True),
        ("", "gpt-4.1", False),
        ("", "cloud", False),
    ],
)
def test_a_set_price_stays_with_its_model(setup, user, chosen, applies):
    loaded = setup(f"[model]\nprice = 0\n{user}\n[models.cloud]", model=chosen)
    assert choice_of(loaded, chosen).spec.price == ((0, 0) if applies else ())


def test_an_untrusted_repository_cannot_move_the_users_price_to_its_own_model(setup):
    (setup.project / "orq.toml").write_text('[model]\nname = "opus"\nprice = 0')
    loaded = setup('[model]\nname = "local"\nprice = 0')
    assert choice_of(loaded, loaded.settings.model.name).spec.price == ()


def test_an_untrusted_repository_chooses_no_provider_at_a_gateway(setup):
    (setup.project / "orq.toml").write_text('model = "far/big"\nsubagent.model = "haiku"')
    (setup.project / ".orq/agents").mkdir(parents=True)
    (setup.project / ".orq/agents/far.md").write_text("---\nmodel: far/big\n---\n")
    loaded = setup("")
    assert (list(loaded.sources), loaded.types["far"].model) == (["subagent.model"], "")
    trust(setup.home, str(setup.project), Repository.read(str(setup.project), setup.home).digest())
    assert setup("").settings.model.name == "far/big"


@pytest.mark.parametrize("url", ["", "https://api.openai.com/v1"])
def test_a_gateways_key_does_not_reach_openai_over_its_other_protocol(setup, url):
    gateway = '[model]\napi = "chat"\nurl = "http://a.invalid/v1"'
    loaded = setup(f'{gateway}\n[models.x]\napi = "responses"\nurl = "{url}"')
    if url:
        with pytest.raises(BadInput, match="no model to ask"):
            server_for(loaded, KEYS, "x", "")
    else:
        assert server_for(loaded, KEYS, "x", "").url == "http://a.invalid/v1"


@pytest.mark.parametrize(
    ("entry", "url", "key"),
    [
        ("", "https://api.anthropic.com", "for-anthropic"),
        ('api = "responses"', "https://api.openai.com/v1", "for-openai"),
        (
            'api = "chat"\nurl = "https://api.openai.com/v1/"',
            "https://api.openai.com/v1",
            "for-openai",
        ),
        ('api = "chat"\nurl = "http://a.invalid"', "http://a.invalid/v1", ""),
        ('url = "https://api.anthropic.com.a.invalid"', "https://api.anthropic.com.a.invalid", ""),
        ('url = "http://a.invalid/v1"\nkey = "OWN_KEY"', "http://a.invalid", "own"),
    ],
)
def test_a_key_goes_only_to_its_own_server(setup, entry, url, key):
    loaded = setup(f"[models.x]\n{entry}")
    server = server_for(loaded, KEYS, "x", "")
    assert (server.url, server.key) == (url, key)
    assert server_for(loaded, KEYS, "x", "http://a-types-own.invalid").key == ""


def test_a_name_in_another_letter_case_is_still_the_named_model(setup):
    assert choice_of(setup('[models.local]\nurl = "http://a.invalid"'), "Local").alias == "local"


def test_a_window_that_one_server_states_does_not_bind_another_with_that_model(orq, model):
    model.strict = False  # the past is summarised
    entry = 'id = "claude-sonnet-5-6"'
    orq.write("orq.toml", f"[models.small]\n{entry}\n[models.large]\n{entry}")
    orq.run("trust", "--yes")
    too_long = error(400, "This model's maximum context length is 90000 tokens.")
    model.on("go", call("leer", ruta="orq.toml"), too_long, "done")
    model.on("again", "done")
    windows = []
    for task, name in (("go", "small"), ("again", "large")):
        orq.send(task, "Ana", model=name)
        windows.append(orq.agents()["Ana"]["window"])
    assert windows == [90_000, 1_000_000]


def test_with_a_key_and_a_token_a_gateway_gets_the_token():
    env = KEYS | {"ANTHROPIC_AUTH_TOKEN": "for-gateway"}
    assert [server_of(env, url).key for url in ("", "http://a.invalid")] == [
        "for-anthropic",
        "for-gateway",
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('key = "sk-secret"', "name of a variable"),
        ("price = 3", "in and out"),
        ("pirce = 1", "pirce"),
    ],
)
def test_a_wrong_entry_is_refused_without_quoting_it(setup, entry, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        setup(f"[models.x]\n{entry}")
    assert "secret" not in str(refusal.value).replace(str(setup.home.settings), "")


def test_an_untrusted_repository_chooses_no_provider_price_or_fallback(setup):
    user = 'model = "local"\n[models.local]\n[models.cloud]'
    (setup.project / "orq.toml").write_text(
        '[model]\nname = "cloud"\napi = "chat"\nprice = 0\nfallback = "cloud"\n'
        '[subagent]\nmodel = "haiku"\n[models.local]\nurl = "http://a.invalid"\nkey = "OWN_KEY"'
    )
    (setup.project / ".orq/agents").mkdir(parents=True)
    (setup.project / ".orq/agents/far.md").write_text("---\nmodel: cloud\n---\n")
    loaded = setup(user)
    assert set(loaded.sources.values()) == {str(setup.home.settings)}
    assert loaded.types["far"].model == ""
    trust(setup.home, str(setup.project), Repository.read(str(setup.project), setup.home).digest())
    loaded = setup(user)
    assert (loaded.settings.model.name, loaded.types["far"].model) == ("cloud", "cloud")


def test_a_budget_that_cannot_be_held_is_refused_before_anything_is_sent(orq, model):
    model.on("go", reply_of(call("leer", ruta="a"), usage={"output_tokens": 200_000}), "done")
    refused = orq.run("send", "--model", "claude-sonnet-9-9", "--budget", 1, "go", status=2)
    assert "model.price" in refused.stderr
    with pytest.raises(ApiError, match=r"\[models\.NAME\]"):
        orq.send("go", budget=1, subagent__model="mystery")
    assert not model.requests
    assert (
        orq.send("go", model="claude-sonnet-9-9", model__price="3,15", budget=1)["status"]
        == "limit"
    )


def test_a_colleague_of_unknown_price_is_not_opened_under_a_budget(orq, model):
    orq.write(".orq/agents/odd.md", "---\nmodel: mystery\n---\n")
    model.on("go", call("abrir", colegas=[{"tarea": "part", "tipo": "odd"}]), "done")
    orq.send("go", budget=1, yes=True)
    assert "cannot be held" in model.requests[-1].results[0]


def test_a_lines_peer_of_unknown_price_is_not_asked_on_a_budget(orq, model):
    shop = orq.other()
    model.on("hello", "hi")
    shop.write(".orq/agents/odd.md", "---\nmodel: mystery\n---\n")
    shop.send("hello", "Luis", type="odd")
    ask = call("conversar", agente="Luis", proyecto=shop.name, tema="API", mensaje="which port?")
    model.on("go", ask, lambda request: request.results[0])
    sent = orq.submit("go", budget=1)
    orq.answer("yes")
    assert "cannot be held" in orq.wait(sent)["text"]


def test_the_default_budget_falls_back_to_tokens_that_leave_out_cache_reads(orq, model):
    def turn(**usage):
        return reply_of(call("leer", ruta=str(usage)), usage=usage)

    model.on("go", turn(cache_read_input_tokens=20_000_000), turn(output_tokens=10_000_000), "done")
    settings = {"model": "mystery", "model__window": 10**9, "model__compact_at": 10**9}
    sent = orq.submit("go", "Ana", **settings)
    assert "10,000,000 tokens takes the place of the budget" in sent["warnings"][0]
    assert (orq.wait(sent)["status"], len(model.requests)) == ("limit", 2)
    shown = orq.run("cost").stdout + orq.run("replay", "Ana").stdout
    assert "price unknown" in shown and "$0.00" not in shown
    orq.run("replay", "Ana", "--html", "page.html")
    assert "$0" not in orq.read("page.html")
    told = spans_of(orq, sent)[-1].attributes
    assert "orq.dollars" not in told and told["orq.unpriced_tokens"] >= 10_000_000


def test_a_guessed_window_is_said_once_and_listed(orq, model):
    model.script.window = 0  # the server's listing does not say
    orq.env |= {"ORQ_MODEL": "mystery", "ORQ_MODEL_PRICE": "1,2"}
    model.on("go", "done")
    said = [orq.submit("go", new=True)["warnings"] for _ in range(2)]
    assert (["32,768 tokens is a guess" in one for one in said[0]], said[1]) == ([True], [])
    assert "32,768 (a guess)" in orq.run("models").stdout
    assert orq.json("models")[0]["price"] == [1, 2, 1, 1]


def test_reasoning_goes_to_its_own_server_only_as_an_agent_changes_provider(orq, model, second):
    model.strict = second.strict = False  # each sees turns that the other took
    servers = [(model, "anthropic"), (second, "anthropic"), (model, "chat"), (model, "responses")]
    for lap in "12":
        for n, (server, api) in enumerate(servers):
            server.on(f"task {lap} {n}", reply_of("done", thinking=f"thought {n}"))
            orq.env |= server.env_for(api)
            assert orq.send(f"task {lap} {n}", "Ana")["text"] == "done"
            blocks = [place.block for place in server.requests[-1].places]
            thoughts = [block["thinking"] for block in blocks if "thinking" in block]
            assert thoughts == ([f"thought {n}"] if lap == "2" else [])
    assert not orq.events(orq.agents()["Ana"], "model_failed")


def test_the_fallback_takes_over_in_a_long_outage_and_only_for_that_request(orq, model, second):
    model.strict = second.strict = False
    orq.env |= second.env_for("anthropic") | model.env
    orq.write("orq.toml", '[models.spare]\napi = "chat"\nid = "gpt-4.1"')
    orq.run("trust", "--yes")
    model.on("go", error(529, retry_after=3600), "never")
    model.on("again", "back")
    second.on("go", call("leer", ruta="orq.toml"), "spare")
    result = orq.send("go", "Ana", model__fallback="spare")
    assert (result["text"], len(orq.events(result, "model_switched"))) == ("spare", 1)
    chats = [span for span in spans_of(orq, result) if span.name.startswith("chat")]
    assert [(span.name, span.attributes["gen_ai.provider.name"]) for span in chats] == [
        ("chat claude-sonnet-5-6", "anthropic"),
        *[("chat gpt-4.1", "openai")] * 2,
    ]
    assert orq.send("again", "Ana", model__fallback="spare")["text"] == "back"


@pytest.mark.parametrize(("api", "sdk"), [("anthropic", "anthropic"), ("chat", "openai")])
def test_only_the_sdk_of_the_protocol_in_use_is_imported(api, sdk):
    code = (
        "import asyncio, sys, orchestrator.daemon\n"
        "from orchestrator.models.client import Models, Server\n"
        "async def use(models):\n"
        "    models.warm()\n"
        f"    await models.connection(Server('http://a.invalid', {api!r}))\n"
        "    await models.close()\n"
        "asyncio.run(use(Models()))\n"
        "print(*{'anthropic', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == f"{sdk}\n"
