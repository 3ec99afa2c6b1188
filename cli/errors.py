"""Exit statuses, and the one exception that ends a command with a message."""

from collections.abc import Sequence

FAILED = 1
USAGE = 2
WAITING = 3
LIMIT = 4
UNCONFIRMED = 75  # only to the chat, which then asks and runs the command again with --yes
INTERRUPTED = 130
CANCELLING = "Cancelling. Press Ctrl-C again to leave without waiting."


class Failure(Exception):
    """The message is for the user. `candidates` are what an ambiguous name may have meant."""

    def __init__(self, message: str, status: int = FAILED, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.candidates = list(candidates)


def missing_extra(what: str, extra: str) -> Failure:
    how = "In orq's source folder, run `pipx install --force '.[standard]'`."
    return Failure(f"{what} needs orq's `{extra}` extra. {how}", USAGE)


def last_line(stderr: bytes) -> str:
    """Why a helper process failed: its message, or the end of its traceback."""
    return stderr.decode(errors="replace").strip().rpartition("\n")[2]
