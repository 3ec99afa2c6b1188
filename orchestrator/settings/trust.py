"""What came with a repository may restrict, and grants nothing until the user trusts it.

Trust is a digest of what those files say and of the project's scripts that they start, kept
outside the repository. Any change to either ends it.
"""

import glob
import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from events.home.files import remove_tree
from events.home.listing import matching
from events.home.paths import Home
from orchestrator.errors import BadInput
from orchestrator.settings.files import parsed, read_text, write_text
from orchestrator.settings.imported.found import HOOKS_FOLDER, SCRIPT_ENDINGS, Found
from orchestrator.settings.layers import KEYS, Layer, file_layer
from orchestrator.settings.schema import UNPRICED_MAX_TOKENS, McpServer
from orchestrator.settings.servers import read_servers
from orchestrator.settings.types import AgentType, types_in
from tools.git import layout

# A key that is in none of these three needs trust, so a new key is safe by default.
HARMLESS = {
    *("deny", "ask", "model.name", "model.window", "model.max_output", "model.effort"),
    *("model.compact_at", "model.first_byte_seconds", "model.idle_seconds"),
    *("model.patience_seconds", "subagent.model", "subagent.max_turns"),
    *("lines.balance", "canvas.subagents"),
}
MODEL_CHOICES = ("model.name", "subagent.model")
LIMITS = {"max_turns", "budget", "max_tokens", "timeout", "team.depth", "team.colleagues"}
STRICTEST = {
    "yes": False,
    "sandbox": "on",
    "hosts": (),
    "ports": (),
    **dict.fromkeys(("allow", "writable", "readable", "pass_env", "pass_files"), ()),
}
# What a limit of 0 stands for.
UNSET_LIMITS = {"timeout": float("inf"), "max_tokens": UNPRICED_MAX_TOKENS}


def restricts(key: str, value: Any, user: Layer) -> bool:
    """Whether a project's value gives no more than the user's own settings do."""
    if key == "model.price":  # even the user's own would then be for the project's model
        return False
    own = user.get(key, KEYS[key].default)
    if key in LIMITS and key in UNSET_LIMITS:
        return bool(value == own or 0 < value <= (own or UNSET_LIMITS[key]))
    if key in LIMITS:
        return bool(value <= own)
    return key in HARMLESS or value == STRICTEST.get(key, own)


@dataclass
class Repository:
    """All that a project's files say, trusted or not."""

    folder: str
    settings: Layer
    servers: dict[str, McpServer]
    own_types: list[AgentType]
    claude_types: list[AgentType]
    warnings: list[str]
    has_named_models: bool = False  # in the user's settings, so a model's name picks a server
    imported: Found = field(default_factory=Found)

    @classmethod
    def read(cls, folder: str, home: Home | None = None) -> "Repository":
        user = parsed(str(home.settings), file_layer) if home else None
        try:
            servers, warnings = parsed(f"{folder}/.mcp.json", read_servers) or ({}, [])
        except BadInput as error:
            servers, warnings = {}, [str(error)]
        warnings = list(warnings)
        return cls(
            folder,
            parsed(f"{folder}/orq.toml", file_layer) or {},
            servers,
            types_in(f"{folder}/.orq/agents", warnings),
            types_in(f"{folder}/.claude/agents", warnings),
            warnings,
            has_named_models=bool(user and user.get("models")),
            imported=Found.in_project(folder),
        )

    def _picks_provider(self, model: str) -> bool:
        """At a gateway, the `openai/` of `openai/gpt-5` does."""
        return bool(model) and (self.has_named_models or "/" in model)

    @cached_property
    def choosing_keys(self) -> list[str]:
        return [key for key in MODEL_CHOICES if self._picks_provider(self.settings.get(key, ""))]

    @cached_property
    def choosing_types(self) -> list[AgentType]:
        """Those whose model may be on another provider than the user's."""
        return [
            kind
            for kind in (*self.own_types, *self.claude_types)
            if self._picks_provider(kind.model) and kind not in self.granting_types
        ]

    @cached_property
    def granting_types(self) -> list[AgentType]:
        """Those that start a program, name a server, or are links to outside the project."""
        return [
            kind
            for kind in (*self.own_types, *self.claude_types)
            if kind.program or kind.url or not kind.source.startswith(self.folder + os.sep)
        ]

    def grants(self) -> list[str]:
        """What trust would let these files do, one exact line each."""
        lines = [
            f"orq.toml: {key} = {_json(value)}"
            for key, value in self.settings.items()
            if key not in HARMLESS and (key not in STRICTEST or value != STRICTEST[key])
        ]
        lines += [f"orq.toml: {key} = {_json(self.settings[key])}" for key in self.choosing_keys]
        lines += [f"type {k.name}: model = {_json(k.model)}" for k in self.choosing_types]
        lines += [f".mcp.json: server {_json(n)} = {_json(s)}" for n, s in self.servers.items()]
        for kind in self.granting_types:
            does = kind.model_dump(include={"program", "url"}, exclude_defaults=True)
            source = kind.source.removeprefix(self.folder + os.sep)
            lines.append(f"{source}: type {kind.name} = {_json(does or 'a link to this file')}")
        return lines + self.imported.grants(self.folder)

    def digest(self) -> str:
        servers = (*self.servers.values(), *self.settings.get("mcp.servers", {}).values())
        words = [word for server in servers for word in (server.command, *server.args)]
        words += [os.path.join(s.cwd, w) for s in servers if s.cwd for w in (s.command, *s.args)]
        words += [word for kind in self.granting_types for word in kind.program]
        words += self.settings.get("notify", "").split()
        words += [f for flag, name in pairwise(words) if flag == "-m" for f in self._module(name)]
        if self.imported.hooks:
            words += self.imported.scripts(self.folder)
            beside = glob.glob(f"{HOOKS_FOLDER}/*", root_dir=self.folder)
            words += sorted(beside)  # what those may import
        scripts = [self._script(word) for word in words]
        said = [sorted(self.grants()), self.settings.get("deny"), scripts]
        return hashlib.sha256(_json(said).encode()).hexdigest()

    def _module(self, name: str) -> list[str]:
        """The project's files that `python -m NAME` may start from."""
        path = glob.escape(name.replace(".", "/"))
        patterns = (f"{top}{path}{end}" for top in ("", "src/") for end in (".py", "/*.py"))
        return sorted(f for pattern in patterns for f in glob.glob(pattern, root_dir=self.folder))

    def _script(self, word: str) -> str | None:
        """The digest of a project's file that a command outside the sandbox names."""
        path = os.path.normpath(os.path.join(self.folder, word.strip("\"'")))
        runs = path.startswith(self.folder + os.sep) and is_script(path)
        return parsed(path, _file_digest) if runs else None

    def trusted(self, home: Home) -> bool:
        saved = parsed(str(home.of_project(self.folder) / "trusted"), read_text)
        return saved is not None and saved.strip() == self.digest()


def is_script(path: str) -> bool:
    return os.path.isfile(path) and (path.endswith(SCRIPT_ENDINGS) or os.access(path, os.X_OK))


def trust(home: Home, project: str, shown: str) -> None:
    """Trusts the files if they still have the digest of what the user was shown."""
    if Repository.read(project, home).digest() != shown:
        raise BadInput("The project's files changed since they were shown. Run `orq trust` again.")
    write_text(home.of_project(project) / "trusted", shown + "\n")
    write_text(home.of_project(project) / "reviewed", f"{time.time()}\n")
    remove_tree(home.of_project(project) / "unreviewed")


def reviewed_at(home: Home, project: str) -> float:
    """When the user last vouched for the project's code, as agents had left it."""
    with suppress(OSError, ValueError):
        return float((home.of_project(project) / "reviewed").read_text())
    return 0


def await_review(home: Home, project: str, what: str, why: str | None) -> None:
    """Leaves `orq trust` a line to show, since only a request knows all that it starts."""
    name = hashlib.sha256(what.encode()).hexdigest()[:12]
    file = home.of_project(project) / "unreviewed" / name
    if why:
        write_text(file, why)
    else:
        file.unlink(missing_ok=True)


def review_warning(why: str) -> str:
    return (
        f"{why}. It will not start by itself until you read that code and run `orq trust`. "
        "A rule `fuera(ITS LINE)` in `allow` lets it start from now on."
    )


def unreviewed(home: Home, project: str) -> list[str]:
    """Another request may be writing one, under a hidden name, or removing one."""
    files = matching(home.of_project(project), "unreviewed/[!.]*")
    return sorted(filter(None, map(layout.text_of, files)))


def revoke(home: Home, project: str) -> None:
    (home.of_project(project) / "trusted").unlink(missing_ok=True)
    (home.of_project(project) / "reviewed").unlink(missing_ok=True)


def _json(value: Any) -> str:
    # ASCII only: no control or look-alike character can disguise a line.
    return json.dumps(value, default=lambda server: server.model_dump(exclude_defaults=True))


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
