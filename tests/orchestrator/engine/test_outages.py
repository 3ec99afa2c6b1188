"""A model server that fails, and clients and commands that flood: the work still ends right."""

import asyncio
import sys

import pytest
from crashing import benchmark
from harness import call, error, held, needs, until

from cli.client.api import Client
from cli.client.stream import Logged, Stream
from orchestrator.engine.feed import MAX_BEHIND_BYTES


def test_team_runs_end_right_while_three_calls_in_ten_fail(tmp_path):
    needs("bwrap")
    runs, served, faults = benchmark("outages").weather(tmp_path, 2, seed=0, max_running=1)
    assert not any(faults.values()), faults
    assert len(runs) == 2 and len(served) > 3


def test_a_server_that_is_down_is_waited_for_in_sight_and_across_a_crash(mortal, model):
    def on_server(work):
        asyncio.run_coroutine_threadsafe(work, model.loop).result()

    model.on("go", "done")
    on_server(model.stop())
    sent = mortal.submit("go", "Ana")
    until(lambda: "127.0.0.1" in mortal.agents()["Ana"]["detail"])
    mortal.daemon.crash()
    assert mortal.agents()["Ana"]["state"] == "retrying"
    on_server(model.start(int(model.url.rpartition(":")[2])))
    assert mortal.wait(sent)["text"] == "done"


def test_a_request_that_runs_out_of_patience_names_both_settings(mortal, model):
    model.on("go", held("never"))
    result = mortal.send("go", model__first_byte_seconds=0.1, model__patience_seconds=0.2)
    assert result["status"] == "failed"
    assert "first_byte_seconds" in result["text"] and "patience_seconds" in result["text"]


@pytest.mark.parametrize(
    "too_long",
    [
        error(500, "too long", type="exceed_context_size_error", n_ctx=5000),
        error(400, "This model's maximum context length is 5000 tokens."),
    ],
    ids=["llama.cpp", "vLLM"],
)
def test_the_window_that_an_overflow_states_is_remembered_across_a_crash(mortal, model, too_long):
    for n in range(10):
        mortal.write(f"f{n}.txt", f"file {n} " * 400)
    reads = [call("leer", ruta=f"f{n}.txt") for n in range(10)]
    model.on("go", *reads[:3], too_long, after := held(reads[3]), *reads[4:], "done")
    sent = mortal.submit("go")
    after.reached()
    mortal.daemon.crash()
    after.release()
    assert mortal.wait(sent)["text"] == "done" and len(mortal.events(sent, "model_failed")) == 1
    assert len(mortal.events(sent, "memory_compacted")) >= 2


def test_twenty_rounds_share_one_slot_and_a_dismissed_colleague_counts_as_answered(mortal, model):
    rounds = [call("abrir", colegas=[{"tarea": "quick job"}]), "waiting"] * 20
    stuck = call("abrir", colegas=[{"nombre": "Slow", "tarea": "slow job"}])
    model.on("lead", *rounds, stuck, "waiting", "done")
    model.on("quick job", "ok")
    model.on("slow job", call("escribir", ruta="x", contenido=""))
    sent = mortal.submit("lead", "Ana", model__concurrency=1)
    assert mortal.wait(sent)["status"] == "waiting"
    mortal.daemon.crash()
    mortal.act("dismiss", "Slow")
    assert mortal.wait(sent)["text"] == "done"
    wakes = mortal.events(sent, "parent_woken")
    assert len(wakes) == 21 and "Slow: cancelled" in wakes[-1]["text"]


def test_no_key_stays_in_the_state_after_a_crash_whoever_printed_it(mortal, model):
    needs("bwrap")
    mortal.write("cfg", f"key={model.key}\n")
    shows = [call("ejecutar", comando="env; cat cfg"), call("leer", ruta="cfg")]
    model.on("go", shows, echo := held(error(401, f"invalid key {model.key}")))
    sent = mortal.submit("go", yes=True)
    echo.reached()
    echo.release()
    assert mortal.wait(sent)["status"] == "failed"
    mortal.daemon.crash()
    kept = [file.read_bytes() for file in mortal.home.folder.rglob("*") if file.is_file()]
    assert "key=" in model.requests[-1].results[0] and any(b"key=" in data for data in kept)
    assert not any(model.key.encode() in data for data in kept + [r.data for r in model.requests])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the daemon's memory in /proc")
def test_a_flood_of_output_costs_the_daemon_no_memory(mortal):
    needs("bwrap")
    floods = benchmark("floods")
    floods.prints(mortal, 10)
    before = mortal.daemon.peak_megabytes()
    floods.prints(mortal, 200_000_000)
    assert mortal.daemon.peak_megabytes() - before < floods.MAX_COST_MEGABYTES


def test_a_client_that_stops_reading_holds_up_nothing_and_later_misses_nothing(mortal, model):
    model.on("hello", "hi")
    mortal.send("hello")
    links, client = [], Client(mortal.project, mortal.home, mortal.env)
    stream = Stream(client, after=0, deltas=True, on_link=links.append)
    heard = (item.event.seq for item in stream if isinstance(item, Logged))
    seqs = [next(heard)]
    benchmark("floods").reads(mortal, readers=16)
    [(last, payload)] = mortal.daemon.sql("SELECT max(seq), sum(length(data)) FROM events")
    stored = sum(file.stat().st_size for file in mortal.home.folder.glob("events.db*"))
    assert payload > 2 * MAX_BEHIND_BYTES and stored < 3 * payload
    seqs += [next(heard) for _ in range(last - 1)]
    heard.close()
    assert seqs == [*range(1, last + 1)] and links[:3] == [True, False, True]
