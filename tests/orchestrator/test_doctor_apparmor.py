from pathlib import Path

import pytest

from events.home.paths import Home
from orchestrator import doctor


@pytest.mark.parametrize("restricted", [True, False])
def test_the_cure_is_given_where_apparmor_is_the_cause(tmp_path, monkeypatch, restricted):
    (tmp_path / "switch").write_text(f"{restricted:d}\n")
    monkeypatch.setattr(doctor, "APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr(doctor.bwrap, "problem", lambda: "bubblewrap cannot start.")
    monkeypatch.setattr(doctor.bwrap, "program", lambda name: f"/usr/bin/{name}")
    installation = doctor.Installation(Home(tmp_path), str(tmp_path), {})
    said = "\n".join(text for _, text in doctor.CHECKS["sandbox"](installation))
    assert ("apparmor_parser -r" in said) == restricted


def test_the_manual_gives_the_same_commands():
    manual = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()
    assert all(line.strip() in manual for line in doctor.APPARMOR_CURE.splitlines()[1:])
