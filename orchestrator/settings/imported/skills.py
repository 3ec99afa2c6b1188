"""Skills and custom commands. Both are `/NAME`; the model is also told of the skills."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field

from orchestrator.errors import BadInput
from orchestrator.settings import front_matter
from orchestrator.settings.files import read_text
from orchestrator.settings.schema import Section

MAX_DESCRIPTION_CHARS = 1024
MAX_GROUP_DEPTH = 2  # folders of skills within the folder of skills
NAME = re.compile(r"\w[\w.:-]{0,127}")
FIELDS = (
    *("name", "description", "whentouse", "argumenthint", "arguments", "allowedtools"),
    *("disallowedtools", "disablemodelinvocation", "userinvocable"),
)
ABOUT_THE_FILE = ("license", "compatibility", "metadata", "version", "author")
CLAUDE_CODES = ("model", "effort", "context", "agent", "paths", "hooks", "shell")
# !`command`, or a block that opens with ```!
SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`|^```![ \t]*\n((?:(?!```).*\n)+)```", re.MULTILINE)
_RULE = re.compile(r"[A-Za-z][\w*-]*(?:\((?:[^()]|\([^()]*\))*\))?")


class Skill(Section):
    name: str
    path: str  # the real one
    description: str = ""
    hint: str = ""  # of its arguments
    arguments: tuple[str, ...] = ()  # names for them, in order
    for_model: bool = True
    for_user: bool = True
    allowed: tuple[str, ...] = ()  # Claude Code's rules, for the request that `/NAME` starts
    disallowed: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()  # whose output its text takes in
    trusted: bool = True  # whether `allowed` and `commands` count
    unused: tuple[str, ...] = ()  # fields
    body: str = Field("", exclude=True)  # needed only while a request is taken in

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def has_folder(self) -> bool:
        """Whether the files beside it are its own."""
        return os.path.basename(self.path).lower() == "skill.md"


def skill_files(folder: str, depth: int = 0) -> Iterator[str]:
    """Each SKILL.md. Folders may group skills."""
    with suppress(OSError):
        names = sorted(os.listdir(folder))
        own = [name for name in names if name.lower() == "skill.md"]
        if own and depth:
            yield f"{folder}/{own[0]}"
        elif depth <= MAX_GROUP_DEPTH:
            for name in names:
                if not name.startswith(".") and name != "node_modules":
                    yield from skill_files(f"{folder}/{name}", depth + 1)


def read_skill(path: str) -> Skill:
    """Its name is empty unless the file gives one that can follow a slash."""
    fields: dict[str, Any]
    fields, body = {}, read_text(path).strip()
    if front_matter.OPENING.match(body):
        known = (*FIELDS, *ABOUT_THE_FILE, *CLAUDE_CODES)
        fields, body = front_matter.split(body, path, known.__contains__, texts=known)

    def text(key: str) -> str:
        return str(fields.get(key, "")).strip().encode(errors="replace").decode()

    def switch(key: str, default: bool) -> bool:
        word = text(key).partition("#")[0].strip().lower()
        if word not in ("", "true", "yes", "on", "1", "false", "no", "off", "0"):
            raise BadInput(f"{path}: {word!r} should be true or false.")
        return word in ("true", "yes", "on", "1") if word else default

    def rules(key: str) -> tuple[str, ...]:
        return tuple(_RULE.findall(re.sub(r"(?m)(^|\s)#[^)\n]*$", "", text(key))))

    if not body and not text("description"):
        raise BadInput(f"{path} is empty.")
    about = text("description") or body.partition("\n")[0].lstrip("# ")
    return Skill(
        name=text("name").lower() if NAME.fullmatch(text("name")) else "",
        path=path,
        description=" ".join(f"{about} {text('whentouse')}".split())[:MAX_DESCRIPTION_CHARS],
        hint=" ".join(text("argumenthint").split()),
        arguments=tuple(re.findall(r"[A-Za-z_]\w*", text("arguments"), re.ASCII)),
        for_model=not switch("disablemodelinvocation", False),
        for_user=switch("userinvocable", True),
        allowed=rules("allowedtools"),
        disallowed=rules("disallowedtools"),
        commands=tuple(inline or block for inline, block in SHELL.findall(body)),
        unused=tuple(key for key in fields if key not in (*FIELDS, *ABOUT_THE_FILE)),
        body=body or about,
    )
