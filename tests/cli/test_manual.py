import re

import pytest

from cli.main import COMMANDS, load

ELSEWHERE = ("cli.demo", "cli.setup", "cli.history", "cli.eval", "cli.mcp", "cli.workers")
HERE = [n for n, (module, _) in COMMANDS.items() if module not in (*ELSEWHERE, "canvas.command")]


def flags_of(name):
    return {flag for param in load(name).params for flag in param.opts if flag.startswith("--")}


@pytest.fixture
def manual(pytestconfig):
    return "".join((pytestconfig.rootpath / f"docs/{p}.md").read_text() for p in ("cli", "replay"))


def test_the_manual_names_every_command_and_no_other(manual):
    assert set(re.findall(r"`orq ([a-z]+)", manual)) == set(COMMANDS)


def test_the_manual_names_every_flag_and_no_other(manual):
    general = {"--help", "--version", "--install-completion", "--show-completion"}
    assert set(re.findall(r"--[a-z][a-z-]+", manual)) == general.union(*map(flags_of, HERE))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json_and_a_folder_once(name):
    flags = [flag for param in load(name).params for flag in param.opts]
    assert flags.count("--json") == flags.count("-C") == 1
