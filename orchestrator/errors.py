"""Why the daemon says no. Every message is for whoever asked: the cause, then the way out."""

from collections.abc import Sequence

from events.errors import Expected


class Refused(Expected):
    """A well-formed command that the present state does not allow."""


class BadInput(Refused):
    """Wrong usage or wrong settings."""

    def __init__(self, message: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class Malformed(BadInput):
    """It does not fit the API's description, so no state would allow it."""


class Unknown(BadInput):
    """It names something that is not there."""


def busy(name: str) -> Refused:
    return Refused(f"{name} is busy. Wait for it, or `orq cancel {name}`.")


def not_working(name: str) -> Refused:
    return Refused(f"{name} is not working on a request.")


def damaged(session: str) -> Refused:
    return Refused(f"Session {session} has damaged events. `orq replay` shows the rest.")
