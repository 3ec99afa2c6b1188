"""Replay, on a copy of a real run's log that no daemon serves."""

import json
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import pytest
from harness import call, needs

from events.blobs import blob_id
from orchestrator.history.verify import verify
from orchestrator.rules import loop
from projections.state import requests

MARKUP = '<b id="x">hi</b><script>alert(1)</script>'


@pytest.fixture
def log(orq, model, tmp_path):
    orq.write("a.txt", "old\n")
    opening = call("abrir", colegas=[{"nombre": "Íñigo", "tarea": "edit"}])
    model.on("go", call("delegar", encargo="look"), opening, "waiting", MARKUP)
    model.on("look", call("leer", ruta="a.txt"), "it says old")
    editing = call("editar", ruta="a.txt", viejo="old", nuevo=MARKUP)
    model.on("edit", call("leer", ruta="a.txt"), editing, "edited")
    assert orq.send("go", "Ana", yes=True)["status"] == "done"
    (copy := tmp_path / "copy").mkdir()
    with orq.daemon.read() as reader, closing(sqlite3.connect(copy / "events.db")) as db:
        reader.db.backup(db)
        db.isolation_level = None
        orq.env["ORQ_HOME"] = str(copy)
        yield db
    assert not (copy / "daemon.pid").exists()


def events(orq, *words):
    return [json.loads(line) for line in orq.run("replay", *words, "--json").stdout.splitlines()]


def test_a_session_is_found_by_id_start_name_or_last_with_or_without_the_index(orq, log):
    session = orq.agents()["Ana"]["session"]
    logged = orq.events(session)
    assert events(orq, session[:6]) == events(orq, f"ana@{orq.name}") == logged
    log.execute("DROP TABLE agents")
    assert events(orq, "last") == events(orq, "inigo") == logged
    assert "nobody" in orq.run("replay", "nobody", status=2).stderr


def test_messages_are_what_the_model_was_sent_at_that_point(orq, model, log):
    session = orq.agents()["Ana"]["session"]
    at = orq.events(session, "model_turn", "Ana#1")[-1]["seq"] - 1
    sent = model.asked("look")[-1].json["messages"]
    for block in (block for message in sent for block in message["content"]):
        block.pop("cache_control", None)
    assert orq.json("replay", "--messages", "--agent", "ana#1", "--at", at) == sent
    orq.run("replay", "--at", 10**9, status=2)


def test_filters_combine(orq, log):
    kept = events(orq, "--agent", "inigo", "--tool", "leer")
    assert {event["agent"] for event in kept} == {"Íñigo"}
    assert [e["text"] for e in kept if e["type"] == "tool_returned"] == ["old\n"]


def test_an_unreadable_event_is_named_the_rest_is_printed_and_verify_fails(orq, log):
    whole = orq.run("replay").stdout
    orq.run("replay", "--verify")
    row = (orq.agents()["Ana"]["session"], "{broken")
    seq = log.execute("INSERT INTO events (session, data) VALUES (?, ?)", row).lastrowid
    done = orq.run("replay")
    assert done.stdout == whole
    assert str(seq) in done.stderr
    assert str(seq) in orq.run("replay", "--verify", status=1).stdout


def test_a_changed_byte_in_an_event_or_a_file_version_fails_verify(orq, log):
    session = orq.agents()["Ana"]["session"]
    log.executescript("DROP TRIGGER events_no_update; DROP TRIGGER bodies_no_update")
    log.execute("UPDATE bodies SET data = 'odd\n' WHERE hash = ?", [blob_id(b"old\n")])
    assert blob_id(b"old\n") in orq.run("replay", "--verify", status=1).stdout
    seq = orq.events(session, "request_received")[0]["seq"]
    log.execute("""UPDATE events SET data = replace(data, '"go"', '"no"') WHERE seq = ?""", [seq])
    assert f"Event {seq} breaks" in orq.run("replay", "--verify", status=1).stdout


def test_a_changed_rule_fails_verify_at_the_first_event_or_model_request(orq, log, monkeypatch):
    session = orq.agents()["Ana"]["session"]
    woken = orq.events(session, "parent_woken")[0]["seq"]
    answer = orq.events(session, "model_turn", "Ana")[0]["seq"]
    told = requests.told
    with orq.daemon.read() as reader:
        assert verify(reader, session) == ""
        monkeypatch.setattr(requests, "told", lambda *given, **more: told(*given, "More.", **more))
        assert f"model call that event {answer} answers" in verify(reader, session)
        monkeypatch.undo()
        monkeypatch.setattr(loop.receipts, "wake", lambda *_: "Other words.")
        assert f"Event {woken} differs" in verify(reader, session)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_stands_alone_shows_diffs_and_keeps_text_as_text(orq, log):
    orq.run("replay", "--html", "run.html")
    page = Page(orq.read("run.html"))
    assert {"-old", f"+{MARKUP}", f"← text {MARKUP}"} <= set(page.texts)
    assert not [tag for tag in page.tags if tag["tag"] == "script" or "src" in tag]
    targets = {f"#{tag['id']}" for tag in page.tags if "id" in tag}
    assert {tag["href"] for tag in page.tags if "href" in tag} <= targets - {"#x"}
    assert sum(tag.get("class") == "lane" for tag in page.tags) == 3


def test_the_page_shows_what_a_command_changed_without_secrets(orq, model):
    needs("bwrap")
    orq.write("cfg", f"key={model.key}\nport=1\n")
    model.on("go", call("ejecutar", comando="sed -i s/=1/=2/ cfg"), "done")
    orq.send("go", "Ana", yes=True)
    orq.run("replay", "--html", "run.html")
    assert {"-port=1", "+port=2"} <= set(Page(orq.read("run.html")).texts)
    assert model.key not in orq.read("run.html")
