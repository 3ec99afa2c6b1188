"""What a program says of one of its own tool calls, in orq's terms. Any field may be missing."""

import json
import re
import shlex
from collections.abc import Container
from os.path import normpath
from typing import Any, TypeVar

from msgspec.structs import replace

from events.values import Need, Plan
from tools.files import paths
from tools.files.editing.preview import unified_diff
from tools.files.secrets import is_secret_file
from tools.pipeline import fit
from tools.shell import named
from tools.shell.needs import needs_of
from tools.tool import Context, ToolError

MAX_INPUT_BYTES = 100_000
MAX_OUTPUT_BYTES = 10_000
NAMES = {"execute": "ejecutar", "read": "leer", "search": "buscar", "edit": "editar"}
CHANGING = ("edit", "delete", "move")
HARMLESS = ("read", "search", "fetch", "switch_mode")
MCP_TITLES = (re.compile(r"(orq)_(\w+)"), re.compile(r"Tool: ([\w-]+)/([\w-]+)"))  # OpenCode, Codex
EXIT_PLACES = (
    ("_meta", "terminal_exit", "exit_code"),
    ("rawOutput", "metadata", "exit"),
    ("rawOutput", "exit_code"),
)
OUTPUT_FIELDS = ("aggregated_output", "formatted_output", "output", "error", "message")
GEMINI_SHELL = "run_shell_command__"  # starts the id of a call whose title is exactly its command
T = TypeVar("T")


def at(value: Any, kind: type[T], *keys: str) -> T | None:
    """What lies under these keys, if it is of that kind."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else None


class Report:
    def __init__(self, over: bool = False) -> None:
        self.over = over
        self.fields: dict[str, Any] = {}
        self.printed = ""
        self.exit: int | None = None

    def add(self, update: dict[str, Any]) -> None:
        self.fields |= {name: value for name, value in update.items() if value}
        if not self.text("name") and (served := self._served()):
            self.fields["name"] = "mcp__{}__{}".format(*served)
        printed = at(update, str, "_meta", "terminal_output", "data") or ""
        self.printed = (self.printed + printed)[-MAX_INPUT_BYTES:]
        if self.text("kind") in ("read", "search") and self.command:  # as Codex labels `cat`
            self.fields["kind"] = "execute"
        for keys in EXIT_PLACES:
            if type(code := at(update, int, *keys)) is int and abs(code) < 2**31:
                self.exit = code

    def text(self, name: str) -> str:
        return at(self.fields, str, name) or ""

    def is_team_tool(self, offered: Container[str]) -> bool:
        server, _, tool = self.text("name").rpartition("__")
        return server == "mcp__orq" and tool in offered

    @property
    def command(self) -> str:
        words = at(self.fields, list, "rawInput", "command")
        if self.text("toolCallId").startswith(GEMINI_SHELL) and "rawInput" not in self.fields:
            return self.text("title")
        if not words:
            return at(self.fields, str, "rawInput", "command") or ""
        wrapped = len(words) == 3 and re.fullmatch(r"(/usr)?(/bin/)?(ba|z)?sh", str(words[0]))
        return (
            str(words[2]) if wrapped and words[1] in ("-c", "-lc") else shlex.join(map(str, words))
        )

    def paths(self) -> list[str]:
        places = (at(self.fields, list, name) or () for name in ("locations", "content"))
        found = (at(place, str, "path") for some in places for place in some)
        return list(dict.fromkeys(filter(None, found)))

    def edited(self, context: Context) -> list[str] | None:
        """The project's files that it may have changed. None: any of them."""
        if (kind := self.text("kind")) in HARMLESS:
            return []
        files = [path.removeprefix(context.folder + "/") for path in self.paths()]
        plain = all(path == normpath(path) and not path.startswith(("/", "..")) for path in files)
        return files if kind == "edit" and files and plain else None

    def call(self, context: Context) -> tuple[str, dict[str, str]]:
        """Its name and arguments for the log."""
        kind, title = self.text("kind"), self.text("title")
        files = ", ".join(path.removeprefix(context.folder + "/") for path in self.paths())
        if kind == "execute":
            field, value = "comando", self.command or title
        else:
            field, value = ("ruta", files) if files else ("titulo", title)
        name = NAMES.get(kind) or self.text("name") or kind or "other"
        return fit(name, context.secrets, 200), {
            field: fit(value, context.secrets, MAX_INPUT_BYTES)
        }

    def output(self, context: Context) -> str:
        parts = (at(part, str, "content", "text") for part in self._content())
        text = self.printed or "\n".join(filter(None, parts))
        raw = self.fields.get("rawOutput", "")
        text = text or next(filter(None, (at(raw, str, name) for name in OUTPUT_FIELDS)), "")
        if not text and self.exit is None:
            text = _as_text(raw)
        return fit(text, context.secrets, MAX_OUTPUT_BYTES).strip() or "(no output)"

    def plan(self, context: Context) -> Plan:
        """Blocking. What orq cannot tell to be a file of the project needs more than `--yes`."""
        kind, title, given = self.text("kind"), self.text("title"), self.fields.get("rawInput")
        if kind == "execute":
            return Plan(_to_run(self.command, title, context), self.command or title)
        if kind in (*CHANGING, "read", "search") and (files := self.paths()):
            needs = tuple(_to_reach(path, kind in CHANGING, context) for path in files)
            return Plan(needs, self._diff(context) or title)
        if (name := self.text("name")).startswith("mcp__"):
            need = Need(name, "run", guard="outside", rule=name)
        elif kind == "fetch":
            need = Need("red", "run", aliases=(title,), guard="network")
        elif kind in CHANGING:
            need = Need("editar", "change", guard="outside")
        else:
            need = Need("ejecutar", "run", aliases=(title,), guard="outside")
        return Plan((need,), f"{title}\n{_as_text(given)}" if given else title)

    def _served(self) -> tuple[str, ...] | None:
        """The MCP server and its tool. A command's title is the model's to choose; this is not."""
        if gemini := at(self.fields, dict, "_meta", "gemini-cli", "mcp"):
            return str(gemini.get("server_name")), str(gemini.get("tool_name"))
        titled = (form.fullmatch(self.text("title")) for form in MCP_TITLES)
        found = next(filter(None, titled), None)
        return found.groups() if found and self.text("kind") in ("", "other") else None

    def _content(self) -> list[Any]:
        return at(self.fields, list, "content") or []

    def _diff(self, context: Context) -> str:
        diffs = []
        for part in self._content():
            if (path := at(part, str, "path")) and not is_secret_file(path):
                old, new = (at(part, str, side) or "" for side in ("oldText", "newText"))
                diffs.append(unified_diff(path.removeprefix(context.folder + "/"), old, new))
        return "\n".join(diffs)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _to_run(command: str, title: str, context: Context) -> tuple[Need, ...]:
    if len(command or title) > MAX_INPUT_BYTES:
        raise ToolError(f"The command is over {MAX_INPUT_BYTES:,} characters.")
    needs = needs_of(command or title, context.folder, network=False, confined=False)
    needs += named.needs(command or title, context, confined=False)
    if not command:  # a title is only a guess at it: enough to deny, and never to allow
        needs = (*needs, Need("ejecutar", "run"))
        needs = tuple(replace(need, rule="") for need in needs)
    return tuple(
        replace(need, free=False, guard=need.guard or "outside") if need.kind == "run" else need
        for need in needs
    )


def _to_reach(path: str, changes: bool, context: Context) -> Need:
    try:
        if changes:
            return paths.need("editar", "change", paths.resolve_for_writing(path, context))
        return paths.need("leer", "read", paths.resolve(path, context))
    except ToolError:  # with no subject, no pattern allows it
        need = Need("editar", "change") if changes else Need("leer", "read")
        return replace(need, aliases=(path,), guard="outside")
