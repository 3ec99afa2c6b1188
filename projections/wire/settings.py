"""Settings, trust, agent types and the doctor's findings."""

from typing import Any, Literal

from msgspec import Struct

Health = Literal["ok", "warning", "error"]


class Setting(Struct):
    value: Any  # of the setting's own type, with secrets masked
    source: str  # what set it, or `default`
    help: str | None


class Trusting(Struct):
    folder: str
    digest: str = ""  # to trust: that of the `Trust` that the user read


class Trust(Struct):
    project: str
    trusted: bool
    grants: list[str]
    digest: str
    warnings: list[str]


class TypeView(Struct):
    name: str
    description: str
    prompt: str
    tools: list[str] | None  # None: all
    disallowed: list[str]
    model: str
    url: str
    effort: str
    max_turns: int
    isolated: bool
    remote: bool
    program: list[str]
    install: str  # how to get a built-in program
    source: str
    unused: list[str]  # the fields and tools of its file that orq has no use for
    installed: bool


class Types(Struct):
    types: list[TypeView]
    warnings: list[str]


class CommandView(Struct):
    """A custom command or a skill, which a request's text calls as `/NAME ARGUMENTS`."""

    name: str
    description: str
    hint: str  # of its arguments
    source: str


class ModelView(Struct, kw_only=True):
    name: str
    id: str  # as its server knows it
    api: str
    uses: list[str]
    url: str = ""
    window: int = 0
    guessed: bool = False  # the window
    max_output: int = 0
    price: list[float] | None = None  # dollars a million tokens: in, out, cache read, cache write
    problem: str = ""  # why it cannot be used


class Finding(Struct):
    check: str
    state: Health
    text: str
