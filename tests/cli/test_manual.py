"""The README and docs/ against the product: commands run, tables match, links lead somewhere."""

import re
import shlex
import socket
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from click import MissingParameter, UsageError
from harness import PATIENCE_SECONDS, call, needs

from cli.main import COMMANDS, load
from cli.options import options
from events.kinds import Event
from orchestrator.api.app import application

CHECKOUT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"))}
TEXT = {name: path.read_text() for name, path in PAGES.items()}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
GENERAL_FLAGS = {"--help", "--version", "--install-completion", "--show-completion"}
# These install, serve until Ctrl-C or replace the daemon. Their own tests run them.
NOT_RUN = ("make ", "pipx ", "uv ", "export ", "cd ", "llama-server ", "orq canvas", "orq forget")


def blocks(page, language):
    return [body for kind, body in FENCE.findall(TEXT[page]) if kind == language]


def prose(page):
    return FENCE.sub("", TEXT[page])


def flags_of(name):
    options = [flag for param in load(name).params for flag in (*param.opts, *param.secondary_opts)]
    return [flag for flag in options if flag.startswith("-")]


def commands_in(page):
    """Each `orq` command's words, and whether it is whole: prose may leave arguments out."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        for start in (at + 1 for at, word in enumerate(words) if word == "orq"):
            end = next((at for at in range(start, len(words)) if words[at] in "|>&"), None)
            if words[start] != "--":  # `claude mcp add orq -- orq mcp`
                yield words[start:end], True
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if span.startswith("orq "):
            example = re.sub(r"\b(N|SEQ|NUMBER|PORT)\b", "1", re.sub(r"[][]|\\?\|\w+", "", span))
            yield shlex.split(example.replace("ACTION", "start"))[1:], False


def parse_error(words, whole):
    name, *arguments = words
    if name in GENERAL_FLAGS or name == "COMMAND":
        return None
    if name not in COMMANDS:
        return "no such command"
    try:
        load(name).make_context(name, arguments)
    except UsageError as error:
        left_out = isinstance(error, MissingParameter) or "requires an argument" in str(error)
        return error.format_message() if whole or not left_out else None
    return None


def test_every_command_in_the_manual_parses(monkeypatch):
    for field in ("json", "folder"):  # parsing sets them
        monkeypatch.setattr(options, field, getattr(options, field))
    found = [(page, words, whole) for page in PAGES for words, whole in commands_in(page)]
    errors = {(page, " ".join(words)): parse_error(words, whole) for page, words, whole in found}
    assert len(errors) > 100
    assert {place: error for place, error in errors.items() if error} == {}


@pytest.fixture
def reader(orq, model):
    """A project with a change, and an Ana who has had a subagent and a colleague."""
    colleague = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "look around"}])
    edit = call("escribir", ruta="dates.py", contenido="fixed\n")
    subagent = call("delegar", encargo="look around")
    model.on("get going", subagent, colleague, "waiting", edit, "Done.", forever=True)
    for task in ("Make that function", "Fix the failing"):
        model.on(task, edit, "Done.", forever=True)
    model.on("", "Done.", forever=True)
    for check in ("make", "pytest"):
        orq.write(f"bin/{check}", "#!/bin/sh\n").chmod(0o755)
    orq.write("README.md", "A shop.\n")
    orq.commit()
    orq.write("README.md", "A small shop.\n")
    orq.env |= {"PATH": f"{orq.project}/bin:{orq.env['PATH']}", "ORQ_ALLOW": "change"}
    return orq


def run_page(orq, page, replacements=()):
    lines = "".join(blocks(page, "sh")).splitlines()
    script = "\n".join(line for line in lines if not line.startswith(NOT_RUN))
    for pattern, value in replacements:
        script = re.sub(pattern, str(value), script)
    done = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", f"trap 'jobs -p | xargs -r kill' EXIT\n{script}"],
        cwd=orq.project,
        env=orq.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("page", "shown"), [("README", "+fixed"), ("getting-started", '"status":"done"')]
)
def test_a_newcomers_commands_run(reader, page, shown):
    needs("bwrap")
    assert shown in run_page(reader, page)


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("cli", "Done."),
        ("settings", "model.name"),
        ("history", "look around"),
        ("history", "Eva"),
        ("api", '"running":true'),
    ],
)
def test_the_reference_pages_commands_run(reader, page, shown):
    needs("bwrap", "curl")
    sent = reader.send("get going", "Ana")
    assert shown in run_page(reader, page, [(r"(?<=--at )\d+", reader.events(sent)[-1]["seq"])])


def test_the_scripted_models_example_runs(reader):
    reader.write("script.toml", blocks("models", "toml")[-1])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    assert "A short introduction." in run_page(reader, "models", [("8099", port)])


def test_the_manual_names_every_command_and_no_other():
    assert set(re.findall(r"`orq ([a-z]+)", TEXT["cli"])) == set(COMMANDS)


def test_the_manual_names_every_flag_and_its_reference_no_other():
    flags = {name: {f for f in flags_of(name) if f.startswith("--")} for name in COMMANDS}
    for name in COMMANDS:
        about = "".join(text for text in TEXT.values() if f"orq {name}" in text)
        assert flags[name] - {"--open"} <= set(re.findall(r"--[a-z][a-z-]+", about)), name
    named = set(re.findall(r"--[a-z][a-z-]+", TEXT["cli"] + TEXT["history"]))
    assert named <= GENERAL_FLAGS.union(*flags.values())


def test_every_command_takes_json_and_a_folder_once():
    for flags in map(flags_of, COMMANDS):
        assert flags.count("--json") == flags.count("-C") == 1


def test_the_api_page_lists_every_route_and_no_other():
    routes = application(None, None).router.routes()
    served = {(r.method, r.resource.canonical) for r in routes if r.method != "HEAD"}
    rows = re.findall(r"^\| `(GET|POST) ([^|]*)", TEXT["api"], re.MULTILINE)
    assert {(verb, path) for verb, row in rows for path in re.findall(r"/[^`]+", row)} == served


def test_the_events_page_lists_every_event_and_no_other():
    table = TEXT["api"].partition("| type | what happened |")[2]
    tags = [kind.__struct_config__.tag for kind in get_args(Event)]
    first_cells = re.findall(r"^\| (`[^|]*)", table, re.MULTILINE)
    assert sorted(re.findall(r"\w+", " ".join(first_cells))) == sorted(tags)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_reaches_every_page():
    broken = []
    for path in (*PAGES.values(), CHECKOUT / "CHANGELOG.md"):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", path.read_text())):
            file, _, anchor = link.partition("#")
            target = path.parent / (file or path.name)
            if not target.exists() or (anchor and anchor not in anchors(target.stem)):
                broken.append((path.name, link))
    assert broken == []
    assert {*re.findall(r"\(docs/([\w-]+)\.md", TEXT["README"]), "README"} == set(PAGES)
