"""Where the state folder is when nothing names it."""

from pathlib import Path

import pytest
from platformdirs import user_state_dir

from events.home.paths import Home


@pytest.mark.parametrize("state", [None, "", "/elsewhere", "relative"])
def test_the_default_is_the_platforms_state_folder(monkeypatch, tmp_path, state):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("ORQ_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    if state is not None:
        monkeypatch.setenv("XDG_STATE_HOME", state)
    assert Home().folder == Path(user_state_dir("orq")).resolve()
