"""A time in the past, as a flag takes it."""

import re
import time

from cli.errors import USAGE, Failure

SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGE = re.compile(r"(\d{1,6})([mhdw])")


def moment(text: str) -> float:
    """`30d` is that long ago, and `2027-01-31` the start of that day here."""
    if age := _AGE.fullmatch(text.strip().lower()):
        return time.time() - int(age[1]) * SECONDS[age[2]]
    from datetime import datetime

    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        advice = "Write an age, such as 45m, 12h, 30d or 2w, or a date, such as 2027-01-31."
        raise Failure(f"{text!r} is not a time. {advice}", USAGE) from None
