"""Durations as people type them."""

import re


def parse(text):
    found = re.fullmatch(r"(?:(\d+)h)? *(?:(\d+)m)? *(?:(\d+)s)?", text)
    if not (found and any(found.groups())):
        raise ValueError(f"{text!r} is not a duration")
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
