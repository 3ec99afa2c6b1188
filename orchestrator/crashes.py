"""A bug in orq: the daemon's own log gets its place, and whoever asked gets one sentence."""

import logging
import traceback


def report_crash(what: str, error: Exception, **facts: str) -> str:
    """The message of an unknown error could hold a key; its type and place cannot."""
    kind, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    about = "".join(f" {name}={value}" for name, value in facts.items())
    logging.getLogger(__name__).error("%s error=%s%s traceback:\n%s", what, kind, about, place)
    return f"orq failed with {kind}. `orq daemon logs` shows where."
