"""`--verify` tells an upgrade of the rules from damage to the log."""

import lzma
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from forking import CHECKOUT

from events.codec import link
from events.log.reader import Reader
from orchestrator.engine import ruleset
from orchestrator.history import verify
from orchestrator.rules import receipts


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The first release's log, read by rules that word a wake otherwise; and a woken session."""
    log = tmp_path / "log.db"
    log.write_bytes(lzma.decompress((CHECKOUT / "tests/fixtures/format-1.db.xz").read_bytes()))
    monkeypatch.setattr(receipts, "wake", lambda *_, **__: "Other words.")
    with closing(sqlite3.connect(log, isolation_level=None)) as db:
        db.execute("DROP TRIGGER events_no_update")
        woken = "SELECT session, seq FROM events WHERE type = 'parent_woken' ORDER BY seq"
        yield log, db, *db.execute(woken).fetchall()[0]


def rechain(db, session):
    chain = b""
    rows = "SELECT seq, CAST(data AS BLOB) FROM events WHERE session = ? ORDER BY seq"
    for seq, data in db.execute(rows, [session]).fetchall():
        chain = link(chain, data)
        db.execute("UPDATE events SET chain = ? WHERE seq = ?", [chain, seq])


def test_an_intact_old_log_passes_and_says_what_was_not_checked(released, capsys):
    log, _, session, _ = released
    with closing(Reader(log)) as reader:
        assert {verify.verify(reader, id) for id in reader.sessions()} == {""}
    assert verify.main(str(log), session) == 0
    said = capsys.readouterr().out
    assert "Another version of orq" in said and "not checked against the rules" in said


def test_an_altered_old_log_fails_even_with_its_chain_made_again(released, capsys):
    log, db, session, woken = released
    db.execute("UPDATE events SET data = replace(data, 'Your', 'Our') WHERE seq = ?", [woken])
    assert verify.main(str(log), session) == 1
    assert f"Event {woken} breaks" in capsys.readouterr().out
    rechain(db, session)
    assert verify.main(str(log), session) == 1
    assert "model call" in capsys.readouterr().out


def test_in_a_session_of_two_versions_todays_part_is_held_to_todays_rules(released, capsys):
    log, db, session, woken = released
    inputs = "SELECT max(seq) FROM events WHERE seq <= ? AND data LIKE '%\"outside\":true%'"
    [(upgrade,)] = db.execute(inputs, [woken])
    stamp = f'"outside":true,"ruleset":"{ruleset.RULESET}"'
    db.execute(
        "UPDATE events SET data = replace(data, '\"outside\":true', ?) WHERE seq = ?",
        [stamp, upgrade],
    )
    rechain(db, session)
    assert verify.main(str(log), session) == 1
    assert "differs.\nlogged:" in capsys.readouterr().out


def test_rewording_a_sentence_changes_the_version(tmp_path):
    for path in ruleset.sources(ruleset.INSTALLED):
        copy = tmp_path / path.relative_to(ruleset.INSTALLED)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    assert ruleset.version_of(tmp_path) == ruleset.RULESET
    sentences = tmp_path / "orchestrator/rules/words.py"
    sentences.write_text(sentences.read_text().replace("Your", "The", 1))
    assert ruleset.version_of(tmp_path) != ruleset.RULESET


def test_the_version_covers_all_that_the_rules_import():
    script = (
        "import sys, orchestrator.rules.decide\n"
        "for module in list(sys.modules.values()): print(getattr(module, '__file__', ''))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    ours = tuple(
        f"{ruleset.INSTALLED}/{top}/" for top in ("events", "projections", "tools", "orchestrator")
    )
    imported = {path for path in loaded if path.startswith(ours) and "__init__" not in path}
    assert imported
    missing = imported - set(map(str, ruleset.sources(ruleset.INSTALLED)))
    assert not missing, "add these to SOURCES in orchestrator/engine/ruleset.py"
