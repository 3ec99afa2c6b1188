"""What there is to review of a request, or of all that an agent and its team did."""

from msgspec import Struct
from msgspec.structs import replace

from canvas.server.history.patch import DiffLine, Patch
from canvas.server.views.markdown import clean
from cli.client.api import Client
from projections.views.display import brief, visible
from projections.wire import history, routes
from projections.wire.api import AttemptView, Command, WorktreeView


class ChangedFile(Struct):
    view: history.FileView
    label: str  # its path, made visible
    lines: list[DiffLine]


class Changes(Struct):
    files: list[ChangedFile] = []
    notes: list[str] = []
    check: Command | None = None
    unrecorded: int = 0


class Attempt(Struct):
    view: AttemptView
    changes: Changes


class Review(Struct):
    requests: list[tuple[int, str]]  # each of the agent's, with the start of its task
    changes: Changes
    attempts: list[Attempt] = []
    worktree: WorktreeView | None = None


def changes_of(client: Client, agent: str, request: int, at: int | None = None) -> Changes:
    """With no `request`, of all the agent's requests. `at` is a `seq`."""
    query = history.Review(agent=agent, request=request, all=not request, at=at, **client.caller())
    diff = client.ask(routes.DIFF, query)
    patch = Patch(diff.patch, diff.headings)
    files = [
        ChangedFile(file, visible(file.path), patch.files.pop((file.worktree, file.path), []))
        for file in diff.files
    ]
    # The patch spells some paths otherwise, such as one that is not UTF-8 or holds a secret.
    for (worktree, path), lines in patch.files.items():
        view = history.FileView(path, "changed", observed=False, worktree=worktree)
        files.append(ChangedFile(view, visible(path), lines))
    files.sort(key=lambda file: file.view.added is None)  # those with lines to read come first
    check = diff.check and Command(clean(diff.check.command), diff.check.exit)
    return Changes(files, patch.notes, check, diff.unrecorded)


def _attempt(client: Client, view: AttemptView) -> Attempt:
    return Attempt(replace(view, why=clean(view.why)), changes_of(client, view.agent, view.request))


def review(client: Client, agent: str, request: int) -> Review:
    view = client.agent(agent)
    own = [each for each in client.report(view.session).requests if each.agent == view.name]
    if not own:
        return Review([], Changes())
    changes = changes_of(client, agent, request)
    shown = client.request(view.session, request or own[-1].request)
    return Review(
        [(each.request, visible(brief(each.task))) for each in own],
        changes,
        [_attempt(client, each) for each in shown.attempts],
        shown.worktree,
    )
