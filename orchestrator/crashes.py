"""A bug in orq: the daemon's own log gets its place, and whoever asked gets one sentence."""

import traceback

import structlog


def report_crash(what: str, error: Exception, **facts: str) -> str:
    """The message of an unknown error could hold a key; its type and place cannot."""
    kind, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    structlog.get_logger().error(what, error=kind, traceback=place, **facts)
    return f"orq failed with {kind}. `orq daemon logs` shows where."
