import json
import os
import re
import tomllib
from pathlib import Path

import pytest

from orchestrator.errors import BadInput
from orchestrator.settings import config
from orchestrator.settings import files as reading
from orchestrator.settings.layers import KEYS
from orchestrator.settings.load import Setup
from orchestrator.settings.saved import FILE_NAME, save_rules, saved_rules


def test_flags_beat_variables_which_beat_the_project_which_beats_the_user(files):
    files.user('model = "user"')
    assert files.load().settings.model.name == "user"
    files.write("orq.toml", '[model]\nname = "project"')
    assert files.load().settings.model.name == "project"
    env = {"ORQ_MODEL": "variable"}
    assert files.load(env).settings.model.name == "variable"
    assert files.load(env, model="opus").settings.model.name == "claude-opus-5-6"
    assert files.load(env).sources == {"model.name": "ORQ_MODEL"}


def test_the_daemons_own_variables_set_nothing(files, monkeypatch):
    monkeypatch.setenv("ORQ_YES", "1")
    assert not files.load().settings.yes


def test_rules_add_up_across_layers(files):
    files.user('deny = ["red"]')
    files.write("orq.toml", 'deny = "editar(a/**)"')
    setup = files.load({"ORQ_DENY": "ejecutar(cut -d, *), abrir"}, deny=["red"])
    assert setup.settings.deny == ("red", "editar(a/**)", "ejecutar(cut -d, *)", "abrir")


def test_variables_are_read_as_their_settings_types(files):
    env = {"ORQ_LINES_BALANCE": "6", "ORQ_YES": "true", "ORQ_BUDGET": "0.5", "ORQ_TIMEOUT": ""}
    setup = files.load(env | {"ORQ_HOME": "/x", "ORQ_TEST_TOOLS": "/y", "ORQ_BUDGT": "1"})
    assert (setup.settings.lines.balance, setup.settings.yes) == (6, True)
    assert setup.settings.budget == 0.5
    assert setup.warnings == ["ORQ_BUDGT is not a setting. Did you mean ORQ_BUDGET?"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budgte = 3", "Did you mean budget?"),
        ("[team]\nyes = true", "Did you mean yes?"),
        ("budget = nan", "budget should be"),
        ("budget = -1", "budget should be greater than 0"),
        ("max_turns = true", "max_turns should be a number"),
        ("[lines]\nbalance = 5", "lines.balance should be 2, 4, 6, 10 or 20"),
        ('model.url = "localhost:80"', "model.url should be an address"),
        ('deny = ["Shel(rm *)"]', "deny: 'Shel(rm *)' names no class or tool"),
        ("\nbudget = ", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("budget = 3".encode("utf-16"), "Save it as UTF-8"),
        ("#" * 1_000_001, "larger than"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_wrong_file_is_refused_with_its_path_and_the_cause(files, text, cause):
    path = files.user(text)
    with pytest.raises(BadInput) as refusal:
        files.load()
    assert str(path) in str(refusal.value)
    assert cause in str(refusal.value)


def test_a_pipe_in_place_of_a_file_is_refused_rather_than_waited_for(files):
    os.mkfifo(files.folder / "orq.toml")
    with pytest.raises(BadInput, match="is not a file"):
        files.load()


def test_a_file_saved_on_windows_reads_the_same(files):
    files.user(b'\xef\xbb\xbfbudget = 3\r\n\r\n[model]\r\nname = "m"\r\n')
    settings = files.load().settings
    assert (settings.budget, settings.model.name) == (3, "m")


def test_a_file_is_parsed_once_until_it_changes(files, monkeypatch):
    monkeypatch.setattr(reading, "CLOCK_TICK_NS", 0)
    path, parsed = str(files.write("a", "one")), []
    for text in ("", "", "three", ""):
        if text:
            files.write("a", text)
        reading.parsed(path, parsed.append)
    assert len(parsed) == 2


def test_a_setup_survives_json(files):
    files.user('writable = ["~/.cache"]\n[mcp.servers.a]\ncommand = "a"\nargs = ["${X}"]')
    setup = files.load({"X": "1", "HOME": "/home/ana"})
    assert setup.settings.writable == ("/home/ana/.cache",)
    assert setup.servers["a"].args == ("1",)
    assert Setup.model_validate_json(setup.model_dump_json()) == setup


def test_writing_keeps_comments_and_the_short_form_of_model(files):
    path = files.user('# mine\nmodel = "m"\nbudget = 3 # dollars\n\n[team]\ndepth = 1\n')
    config.write(files.home, {"budget": "4", "model.window": "8000", "allow": "change, red"})
    assert "# mine" in path.read_text() and "# dollars" in path.read_text()
    assert tomllib.loads(path.read_text()) == {
        "model": {"name": "m", "window": 8000},
        "budget": 4,
        "allow": ["change", "red"],
        "team": {"depth": 1},
    }
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_wrong_value_is_never_written_and_one_that_is_there_can_be_mended(files):
    path = files.user('budget = "much"\nbudgte = 1\n')
    with pytest.raises(BadInput, match="max_turns should be"):
        config.write(files.home, {"budget": 2, "max_turns": 0})
    assert "much" in path.read_text()
    config.write(files.home, {"budget": 2})
    config.write(files.home, {"budgte": None})
    assert files.load().settings.budget == 2


def test_replacing_a_list_says_what_it_loses(files):
    files.user('deny = ["red", "abrir"]')
    assert config.write(files.home, {"deny": "abrir, run"}) == ["deny no longer has red"]


def test_secrets_are_not_shown(files):
    files.user(
        'workers.api_key = "hunter2"\nmodel.url = "http://me:hunter2@127.0.0.1"\n'
        '[mcp.servers.a]\ncommand = "a"\nargs = ["--token", "hunter2"]'
    )
    assert "hunter2" not in repr(config.described(files.load(), {}))


def test_saved_rules_are_a_file_that_the_user_may_edit(files):
    save_rules(files.home, files.project, ["editar(src/**)", "ejecutar(a\nrun\nb)"])
    save_rules(files.home, files.project, ["editar(src/**)", "red"])
    rules = saved_rules(files.home, files.project)
    assert rules == ("editar(src/**)", "ejecutar(a\nrun\nb)", "red")
    assert saved_rules(files.home, files.project + "2") == ()
    path = files.write(files.home.of_project(files.project) / FILE_NAME, "# no\r\n\r\n change \r\n")
    assert saved_rules(files.home, files.project) == ("change",)
    path.write_text("change\nchnage\n")
    with pytest.raises(BadInput, match="line 2"):
        saved_rules(files.home, files.project)


def test_the_manual_lists_every_setting_with_its_default_and_meaning():
    page = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `([a-z_.]+)` \| `(.*)` \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(key, json.dumps(f.default), f.description) for key, f in KEYS.items()]
