"""`orq config`, `trust`, `types` and `doctor`."""

import subprocess
import sys
from difflib import get_close_matches
from typing import Any

import click
import msgspec

from cli.client import process
from cli.client.api import Client
from cli.errors import FAILED, USAGE, Failure, last_line
from cli.options import options
from cli.terminal.confirm import agrees
from cli.terminal.output import paint, report, say, show, show_json, table
from cli.terminal.questions import can_ask
from events.home.paths import Home
from events.home.python import module_command
from projections.wire import routes
from projections.wire.api import Caller
from projections.wire.settings import Finding, Trusting, TypeView

DOCTOR = module_command("orchestrator.doctor")
COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.argument("key", default="", help="Such as model.name.")
@click.argument("value", required=False, help="A list goes between commas.")
@click.option("--unset", is_flag=True, help="Remove KEY from your file.")
def config(key: str, value: str | None, unset: bool) -> None:
    """Show every setting and what set it, show one, or save one in your own orq.toml."""
    client = Client(options.folder)
    if unset and (value is not None or not key):
        raise Failure("--unset takes a key and no value.", USAGE)
    if unset or value is not None:
        done = client.ask(routes.WRITE_SETTINGS, Caller(**client.caller({key: value})))
        report(done, done.text)
        return
    settings = client.ask(routes.READ_SETTINGS, Caller(**client.caller()))
    if (key := "model.name" if key == "model" else key) in settings:
        report(settings[key], _text(settings[key].value))
        return
    chosen = {name: one for name, one in settings.items() if key in ("", name.partition(".")[0])}
    if not chosen:
        near = [f"Did you mean {name}?" for name in get_close_matches(key.lower(), settings, 1)]
        hint = near[0] if near else "`orq config` lists them."
        raise Failure(f"There is no setting {key!r}. {hint}", USAGE)
    if options.json:
        show_json(chosen)
        return
    for name, one in chosen.items():
        default = one.source == "default"
        line = paint(
            f"{name} = {msgspec.json.encode(one.value).decode()}".ljust(36),
            "" if default else "bold",
        )
        print(line, paint(f"# {one.help if default else 'from ' + one.source}", "dim"))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


@click.option("--yes", "-y", is_flag=True, help="Trust them without asking.")
@click.option("--revoke", is_flag=True, help="Stop trusting them.")
def trust(yes: bool, revoke: bool) -> None:
    """Show what this project's own files would grant, and trust them until they change."""
    client = Client(options.folder)

    here = Trusting(client.folder)
    if revoke:
        report(client.ask(routes.REVOKE_TRUST, here), "This project's files now grant nothing.")
        return
    offer = client.ask(routes.READ_TRUST, here)
    for warning in offer.warnings:
        say(warning, "yellow")
    if not offer.grants:
        report(offer, "This project's files ask for nothing that needs trust.")
        return
    tell = say if options.json else show
    tell(f"The files in {offer.project} {'grant' if offer.trusted else 'would grant'}:")
    for grant in offer.grants:
        tell(f"  {grant}")
    if not offer.trusted:
        tell("Servers, programs and `notify` run as you, outside the sandbox.")
        if not yes and not can_ask():
            raise Failure("Nothing was trusted. Run `orq trust --yes` to accept this.", USAGE)
        if not yes and not agrees("Trust them?"):
            raise Failure("Nothing was trusted.")
        offer = client.ask(routes.WRITE_TRUST, Trusting(client.folder, offer.digest))
    report(offer, "Trusted, until these files change. `orq trust --revoke` takes it back.")


@click.argument("name", default="", help="Show this one in full.")
def types(name: str) -> None:
    """List the agent types: orq's built-in programs, and those of your and the project's files."""
    client = Client(options.folder)
    answer = client.ask(routes.TYPES, Caller(**client.caller()))
    for warning in answer.warnings:
        say(warning, "yellow")
    kinds = {kind.name: kind for kind in answer.types}
    if name and name.lower() not in kinds:
        near = get_close_matches(name.lower(), kinds)
        raise Failure(f"There is no agent type {name!r}. `orq types` lists them.", USAGE, near)
    if name:
        kind = kinds[name.lower()]
        given = msgspec.structs.asdict(kind)
        fields = {key: _text(value) for key, value in given.items() if value and key != "prompt"}
        lines = [f"{key}: {text}" for key, text in (fields | {"tools": _tools(kind)}).items()]
        report(kind, "\n".join((*lines, "", kind.prompt)).strip())
    elif options.json:
        show_json(answer.types)
    else:
        table(map(_row, kinds.values()), ("TYPE", "RUNS", "DESCRIPTION"))


def _tools(kind: TypeView) -> str:
    return "all" if kind.tools is None else ", ".join(kind.tools) or "none"


def _row(kind: TypeView) -> tuple[str, str, str]:
    about = kind.description.partition("\n")[0]
    if not kind.installed:
        about = f"{about} (not installed{': ' + kind.install if kind.install else ''})"
    runs = kind.program[0].rpartition("/")[2] if kind.program else kind.model or "orq"
    return kind.name, runs, about


def doctor() -> None:
    """Check the settings, the model, the sandbox, the log and the daemon. Exit 1 on an error."""
    with subprocess.Popen(
        DOCTOR, cwd=options.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as checks:
        daemon = _daemon()
        found, said = checks.communicate()
    if checks.returncode:
        last = last_line(said)
        findings = [Finding("install", "error", f"The checks cannot run ({last}). Reinstall orq.")]
    else:
        findings = msgspec.json.decode(found, type=list[Finding])
    findings.append(daemon)
    if options.json:
        show_json(findings)
    else:
        for one in findings:
            state = paint(one.state.ljust(7), COLOURS[one.state])
            print(state, one.check.ljust(8), paint(one.text))
    if any(one.state == "error" for one in findings):
        sys.exit(FAILED)


def _daemon() -> Finding:
    home = Home()
    try:
        status = process.start(home, unless_stopped=process.stopped_on_purpose(home))
    except (Failure, OSError) as error:
        return Finding("daemon", "error", str(error))
    if status.problem:
        return Finding("daemon", "error", status.problem)
    text = f"running, pid {status.pid}" if status.running else "stopped; `orq daemon` starts it"
    return Finding("daemon", "ok", text)
