"""What the canvas keeps between runs. The browser cannot: its storage goes with the port."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from events.home.files import replace_file

Positive = Annotated[float, Meta(gt=0)]
T = TypeVar("T")


class Rect(Struct):
    x: float
    y: float
    w: Positive
    h: Positive


class View(Struct):
    x: float = 0
    y: float = 0
    zoom: Positive = 1
    framing: bool = True  # it follows the panels, until the user pans or zooms


class Layout(Struct, tag="layout"):
    view: View = msgspec.field(default_factory=View)
    by_hand: bool = False  # the user has moved or resized a panel
    panels: dict[str, Rect] = {}
    stacking: list[str] = []  # from the bottom up


class Appearance(Struct):
    theme: Literal["system", "light", "dark"] = "system"


class Started(Struct):
    settings: dict[str, dict[str, str]] = {}  # by agent: those that it was started with


def load(file: Path, shape: type[T]) -> T:
    """A missing or damaged file gives the defaults."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=shape)
    except (OSError, ValueError):
        return shape()


def save(file: Path, value: Struct) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, msgspec.json.encode(value))
