"""What each generation of Claude can do, read from its name in any gateway's spelling."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

NAME = re.compile(
    r"claude[-_ ](?:(?P<family>[a-z]+)[-_ ])?(?P<major>\d{1,2})(?!\d)(?:[-._](?P<minor>\d)(?!\d))?"
    r"(?:[-_ ](?P<late_family>opus|sonnet|haiku))?"
)
EFFORTS = ("low", "medium", "high", "xhigh", "max")
ADVISED_EFFORT = "high"  # for long unattended work, where lower levels stop early to check in
WINDOW_TOKENS = 200_000  # the least that any of them has


class Claude(NamedTuple):
    id: str  # as Anthropic spells it
    max_output: int  # tokens
    thinking: Literal["", "adaptive", "budget"]
    efforts: tuple[str, ...]


@lru_cache(256)
def named(name: str) -> Claude | None:
    found = NAME.search(name.lower())
    family = found and (found["family"] or found["late_family"])
    if not (found and family):
        return None
    version = (int(found["major"]), int(found["minor"] or 0))
    number = "-".join(filter(None, (found["major"], found["minor"])))
    if version < (3, 7):
        return Claude(f"claude-{number}-{family}", 8192, "", ())
    if version < (4, 0):
        return Claude(f"claude-{number}-{family}", 64_000, "budget", ())
    id = f"claude-{family}-{number}"
    if version >= (4, 7):
        return Claude(id, 128_000, "adaptive", EFFORTS)
    if version == (4, 6):
        return Claude(id, 128_000, "adaptive", ("low", "medium", "high", "max"))
    if family != "opus":
        return Claude(id, 64_000, "budget", ())
    if version == (4, 5):
        return Claude(id, 64_000, "budget", EFFORTS[:3])
    return Claude(id, 32_000, "budget", ())


def is_claude(name: str) -> bool:
    return named(name) is not None


def effort_of(model: Claude, wanted: str) -> str:
    """The highest that the model has, up to the one wanted."""
    below = EFFORTS[: EFFORTS.index(wanted or ADVISED_EFFORT) + 1]
    return next((effort for effort in reversed(below) if effort in model.efforts), "")
