"""A set-up is how agents are run: settings, and perhaps a type, more prompt or fewer tools.

Its digest covers everything that it resolves to, so results of another set-up never count for it.
"""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from cli.client.api import Client
from cli.errors import USAGE, Failure
from cli.eval.tasks import read_text
from cli.options import options
from events.version import build
from projections.wire import routes
from projections.wire.api import Caller
from projections.wire.settings import Setting, Types, TypeView

OWN_TYPE = "eval"
TYPE_FILE = f".orq/agents/{OWN_TYPE}.md"
# Nobody is there to ask or notify, the only check is the task's, and no habit of one user counts.
FIXED = {"yes": True, "check": "", "notify": "", "user_files": False}
# Unless the user set them: one stuck run must not hold up an eval for a day.
DEFAULTS = {"timeout": 1800, "model.patience_seconds": 300}
UNRELATED = ("canvas.", "voice.", "model.concurrency")  # they change no result
Sides = dict[str, dict[str, str]]  # by a set-up's name, how it differs from the first


@dataclass(frozen=True)
class Setup:
    name: str
    flags: dict[str, Any]  # sent with each request
    settings: dict[str, Any]  # all of them, resolved
    type: str
    tries: int  # 0: one plain request
    model: str  # for the report
    program: list[str]  # if the type is an outside program
    type_file: str  # the text of eval's own type, if it takes one
    digest: str
    probe: Client  # in an empty project, where it was resolved

    def confirm(self) -> None:
        """The daemon reads the user's files at each request, and they can be edited meanwhile."""
        if _digest(self.probe, self.name, self.flags, self.type, self.tries) != self.digest:
            raise Failure("Settings or agent types changed during the eval. Run it again.")


def pairs(words: list[str], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words:
        key, equals, value = (part.strip() for part in word.partition("="))
        if not (key and equals):
            example = "model=haiku or without=delegar"
            raise Failure(f"{flag} {word}: write KEY=VALUE, such as {example}.", USAGE)
        if key in (*FIXED, "unattended"):
            raise Failure(f"{flag} {word}: an eval sets {key} itself.", USAGE)
        if (key := "model.name" if key == "model" else key) in found:
            raise Failure(f"{key} is given twice for one set-up. A list takes commas.", USAGE)
        found[key] = value
    return found


def differences(models: tuple[str, ...], versus: tuple[str, ...], also: tuple[str, ...]) -> Sides:
    """The words of each set-up after the first. Every `--vs` goes with the second model."""
    named = [f"model={name}" for name in models]
    sides = [("--vs", [*named[1:2], *versus]), *(("--model", [name]) for name in named[2:])]
    for line in also:
        try:
            sides.append(("--also", shlex.split(line) or [line]))
        except ValueError as error:
            raise Failure(f"--also {line}: {error}.", USAGE) from None
    found = {" ".join(words): pairs(words, flag) for flag, words in sides if words}
    if len(found) < sum(bool(words) for _, words in sides):
        raise Failure("The same set-up is given twice.", USAGE)
    return found


def resolve(base: dict[str, Any], others: Sides, scratch: Path) -> list[Setup]:
    """The set-up that `base` gives, and those that differ from it."""
    given = {"base": base} | {name: base | changes for name, changes in others.items()}
    # Agents are told which types there are. If one side has eval's own, so does the other.
    typed = any(values.get(key) for values in given.values() for key in ("without", "prompt"))
    return [_resolved(name, dict(values), typed, scratch) for name, values in given.items()]


def install(type_file: str, project: Path) -> None:
    if type_file:
        (project / TYPE_FILE).parent.mkdir(parents=True, exist_ok=True)
        (project / TYPE_FILE).write_text(type_file, encoding="utf-8")


def _resolved(name: str, flags: dict[str, Any], typed: bool, scratch: Path) -> Setup:
    kind, without, prompt = (flags.pop(key, "") for key in ("type", "without", "prompt"))
    tries = _tries(flags.pop("tries", None))
    if kind and (without or prompt):
        raise Failure("type does not go with without or prompt. Put them in its file.", USAGE)
    text = read_text(Path(options.folder, prompt)) if prompt else ""
    head = f"description: A coding agent.\ndisallowedTools: {json.dumps(without)}"
    type_file = f"---\n{head}\n---\n{text}" if typed else ""
    kind = kind.lower() or (OWN_TYPE if typed else "")

    client = Client(project := Path(mkdtemp(dir=scratch)))
    (project / ".git").mkdir()  # a project of its own, wherever the scratch folder is
    install(type_file, project)
    entry = _type_named(client, kind, without)
    program = entry.program if entry else []
    read = _settings(client, flags | FIXED)
    flags |= {key: value for key, value in DEFAULTS.items() if read[key].source == "default"}
    settings = {key: setting.value for key, setting in read.items()}
    if tries > (most := settings["team.colleagues"]):
        raise Failure(f"tries={tries}: the most is {most} (team.colleagues).", USAGE)
    if program and "max_turns" in flags:
        way = "Use --budget, --timeout or max_tokens, which hold for every set-up"
        raise Failure(f"type={kind}: a program's turns cannot be limited. {way}.", USAGE)
    if entry and program:
        _check_program(kind, entry, sandboxed=settings["sandbox"] == "on")
        model = flags.get("model.name") or entry.model or f"{kind}'s own"
    else:
        flags["model.name"] = settings["model.name"]  # whatever a task's orq.toml says
        model = (entry and entry.model) or settings["model.name"]
    # A program's commands are questions, which the eval allows.
    flags |= FIXED | {"unattended": not program}
    digest = _digest(client, name, flags, kind, tries)
    return Setup(name, flags, settings, kind, tries, model, program, type_file, digest, client)


def _tries(given: str | None) -> int:
    if given is None:
        return 0
    if not re.fullmatch(r"[1-9][0-9]{0,5}", given):
        raise Failure(f"tries={given}: give a number of attempts, such as tries=3.", USAGE)
    return int(given)


def _digest(client: Client, name: str, flags: dict[str, Any], kind: str, tries: int) -> str:
    read = _settings(client, flags)
    values = {key: read[key].value for key in read if not key.startswith(UNRELATED)}
    types = [replace(entry, source="") for entry in _types(client).types]  # any may be a colleague
    servers = [client.env.get(f"{maker}_BASE_URL") for maker in ("ANTHROPIC", "OPENAI")]
    facts = [build(), name, values, servers, kind, tries, types]
    return hashlib.sha256(json.dumps(to_builtins(facts), sort_keys=True).encode()).hexdigest()


def _settings(client: Client, flags: dict[str, Any]) -> dict[str, Setting]:
    return client.ask(routes.READ_SETTINGS, Caller(**client.caller(flags)))


def _types(client: Client) -> Types:
    return client.ask(routes.TYPES, Caller(**client.caller(FIXED)))


def _check_program(kind: str, entry: TypeView, *, sandboxed: bool) -> None:
    command = entry.program[0]
    if not entry.installed:
        way = f" Install it: {entry.install}" if entry.install else ""
        raise Failure(f"type={kind}: {command} is not installed.{way}", USAGE)
    if sandboxed and "/" in command:
        way = f"Write `program: [env, {command}, ...]`, or put it on PATH"
        raise Failure(f"type={kind}: only a program on PATH can be sandboxed. {way}.", USAGE)


def _type_named(client: Client, kind: str, without: str) -> TypeView | None:
    """None for orq's own."""
    listed = _types(client)
    types = {entry.name: entry for entry in listed.types}
    if without and OWN_TYPE not in types:
        raise Failure(f"without={without}: {' '.join(listed.warnings)}", USAGE)
    if without and (unused := types[OWN_TYPE].unused):
        raise Failure(f"without={without}: there is no tool {unused[0]!r}.", USAGE)
    if kind not in ("", "orq", *types):
        raise Failure(f"There is no agent type {kind!r}. There are: {', '.join(types)}.", USAGE)
    return types.get(kind)
