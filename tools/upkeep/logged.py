"""The versions and worktrees that a log names."""

from collections.abc import Iterator
from typing import NamedTuple

from events import kinds as e
from events.log.reader import Reader
from events.values import Change


class Isolated(NamedTuple):
    agent: str
    project: str
    folder: str
    branch: str


def changes(reader: Reader) -> Iterator[Change]:
    for session in reader.sessions():
        for event in reader.events(session, damaged=[]):
            yield from changes_of(event)


def changes_of(event: e.Event) -> tuple[Change, ...]:
    """With one that a call has only planned."""
    if isinstance(event, e.ToolReturned | e.FilesChanged):
        return event.changes
    if isinstance(event, e.PermissionDecided | e.QuestionAsked) and event.plan:
        return (event.plan.change,) if event.plan.change else ()
    return ()
