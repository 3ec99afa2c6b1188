"""M only grows, but for compaction and dropped thinking. The harness checks every request."""

import itertools
import json

from harness import call, error, held, reply_of

SMALL = {"model__window": 5000, "team__tools": "on"}


def reads(orq, turns, first=0):
    for n in range(2 * turns):
        orq.write(f"f{n}.txt", f"file {n} " * 200)
    return [[call("leer", ruta=f"f{2 * n + k}.txt") for k in (0, 1)] for n in range(first, turns)]


def test_the_prompt_stays_the_same_and_each_turn_reads_the_last_from_the_cache(orq, model):
    model.on("go", *reads(orq, 4), "done")
    sent = orq.send("go", "Ana")
    assert len({json.dumps([r.json["system"], r.json["tools"]]) for r in model.requests}) == 1
    usages = [turn["usage"] for turn in orq.events(sent, "model_turn")]
    for before, after in itertools.pairwise(usages):
        cached = before.get("cache_read_tokens", 0) + before["cache_write_tokens"]
        assert after["cache_read_tokens"] == cached
    rebuilt = json.loads(orq.run("replay", "Ana", "--messages").stdout)
    assert rebuilt[:-1] == model.requests[-1].json["messages"]


def test_a_turn_of_many_blocks_still_finds_the_cache(orq, model):
    wide = reply_of("", blocks=[{"type": "text", "text": f"step {n}"} for n in range(30)])
    model.on("go", *reads(orq, 2), wide)
    model.on("again", "done")
    orq.send("go", "Ana")
    *_, before, after = (
        turn["usage"] for turn in orq.events(orq.send("again", "Ana"), "model_turn")
    )
    assert after["cache_read_tokens"] == before["cache_read_tokens"] + before["cache_write_tokens"]


def test_a_parent_about_to_wait_asks_for_the_long_cache_lifetime(orq, model):
    model.on("go", call("abrir", colegas=[{"tarea": "look"}]), "waiting", "done")
    model.on("look", "seen")
    orq.send("go")
    assert [r.json["cache_control"].get("ttl") for r in model.asked("go")] == [None, "1h", None]


def test_compaction_keeps_the_request_and_only_the_newest_summary(orq, model):
    turns = [reply_of(turn, thinking="hmm") for turn in reads(orq, 12)]
    model.on("go; never touch db/", *turns, "done")
    model.summaries(*(f"SUMMARY-{n}." for n in range(20)))
    model.script.window = 5000
    sent = orq.send("go; never touch db/", **SMALL)
    compactions = len(orq.events(sent, "memory_compacted"))
    assert sent["text"] == "done" and compactions >= 2
    last = model.requests[-1]
    assert last.data.count(b"SUMMARY-") == 1 and f"SUMMARY-{compactions - 1}.".encode() in last.data
    assert last.json["messages"][0]["content"][-1]["text"] == "go; never touch db/"
    for asked, after in zip(model.requests, model.requests[1:], strict=False):
        if asked.wants_summary:
            assert (asked.system, asked.tools) == (after.system, after.tools)
            assert b'"signature"' not in after.data
    assert len(orq.events(sent, "tool_returned")) == 24


def test_a_tool_call_in_place_of_a_summary_is_not_run(orq, model):
    model.on("go", *reads(orq, 4), "done")
    model.summaries(call("escribir", ruta="z", contenido="z"), "THE SUMMARY")
    assert orq.send("go", yes=True, **SMALL)["text"] == "done"
    assert not (orq.project / "z").exists() and b"THE SUMMARY" in model.requests[-1].data
    assert [r.json.get("tool_choice") for r in model.requests if r.wants_summary][:2] == [
        None,
        {"type": "none"},
    ]


def test_a_summary_that_is_always_cut_off_is_taken_at_the_third_try(orq, model):
    model.on("go", *reads(orq, 4), "done")
    model.summaries(reply_of("MOST OF A SUMM", stop="max_tokens"))
    assert orq.send("go", **SMALL)["text"] == "done"
    assert b"MOST OF A SUMM" in model.requests[-1].data


def test_an_overflow_is_sent_once_and_its_window_remembered(orq, model):
    too_long = error(400, "too long", type="exceed_context_size_error", n_ctx=5000)
    model.on("go", *reads(orq, 3), too_long, *reads(orq, 8, first=3), "done")
    model.summaries("S")
    sent = orq.send("go")
    assert sent["text"] == "done" and len(orq.events(sent, "model_failed")) == 1
    refused, following = model.requests[3:5]
    assert following.wants_summary and len(following.data) < len(refused.data)
    assert len(orq.events(sent, "memory_compacted")) >= 2


def test_a_last_turn_that_cannot_fit_does_not_take_the_earlier_ones_with_it(orq, model):
    model.script.window = 5000
    model.on("NEVER TOUCH DB", "noted")
    model.on("go", call("delegar", encargo="find"), "done", forever=True)
    model.on("find", "long " * 6000)
    model.summaries("S")
    orq.send("NEVER TOUCH DB", "Ana")
    orq.send("go", "Ana", max_turns=2, **SMALL)
    [summarised] = [request for request in model.requests if request.wants_summary]
    assert b"NEVER TOUCH DB" in summarised.data and b"Ask for less" in model.asked("go")[-1].data


def test_a_task_that_cannot_fit_fails_and_the_next_one_works(orq, model):
    model.script.window, model.strict = 5000, False
    model.on("small", "ok")
    model.summaries("S")
    result = orq.send("huge " * 10_000, "Ana")
    assert result["status"] == "failed" and "does not fit" in result["text"]
    assert orq.send("small", "Ana")["text"] == "ok"


def test_the_list_of_colleagues_survives_compaction(orq, model):
    team = [{"nombre": "Eva", "tarea": "quick job"}, {"nombre": "Beto", "tarea": "slow job"}]
    slow, last = held("slow answer"), held("waiting")
    model.on("go", call("abrir", colegas=team), *reads(orq, 4), last, "done")
    model.on("quick job", "quick answer", agent="Eva")
    model.on("slow job", slow, agent="Beto")
    model.summaries("stuff happened")
    sent = orq.submit("go", **SMALL)
    last.reached()
    recap = orq.events(sent, "memory_compacted")[-1]["text"]
    assert "- Beto (running): slow job" in recap and "): quick job" in recap
    last.release()
    slow.release()
    assert orq.wait(sent)["status"] == "done"


def test_a_signature_error_drops_thinking_once(orq, model):
    orq.write("a.txt", "a")
    bad = error(400, "Invalid `signature` in `thinking` block")
    thought = reply_of(call("leer", ruta="a.txt"), thinking="hmm")
    model.on("mended", thought, bad, "done")
    model.on("hopeless", thought, bad)
    assert orq.send("mended")["text"] == "done"
    assert [b"hmm" in request.data for request in model.requests] == [False, True, False]
    sent = orq.send("hopeless", new=True)
    assert sent["status"] == "failed" and len(orq.events(sent, "thinking_dropped")) == 1
    assert len({request.data for request in model.asked("hopeless")}) == 3


def test_a_server_that_truncates_is_named_once(orq, model):
    capped = {"input_tokens": 2048, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    model.on("cut", *(reply_of(turn, usage=capped) for turn in reads(orq, 10)), "done")
    model.on("whole", *reads(orq, 10), "done")
    [warning] = orq.events(orq.send("cut"), "user_warned")
    assert "truncate prompts near 2048" in warning["text"]
    assert orq.events(orq.send("whole", new=True), "user_warned") == []
