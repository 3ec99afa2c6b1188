"""`orq diff`: what requests changed, as a patch and as counts of lines."""

from collections.abc import Iterator

from events.losses import losses
from events.values import Change
from orchestrator.history.past import Past
from orchestrator.history.scope import Scope
from projections.state.session import Request
from projections.views.changes import file_views, net, net_others
from projections.wire.api import Command
from projections.wire.history import Diff, FileView
from tools.files.secrets import mask
from tools.history import merge
from tools.history.masks import kept_secrets
from tools.history.undo.repositories import described

MAX_PATCH_CHARS = 8_000_000


def diff(scope: Scope, *, stat: bool) -> Diff:
    past, work = scope.past, scope.work()
    logged = work.pop(scope.folder, [])
    own, others = net(logged), net_others(logged)
    parts = [("", own)]
    present = {change.path for change in own}
    for entries in work.values():
        chain = past.session.agents[entries[0].agent].chain
        owner = next(agent.name for agent in reversed(chain) if agent.profile.branch)
        if apart := [change for change in net(entries) if change.path not in present]:
            parts.append((owner, apart))
    files = []
    for worktree, changes in parts:
        past.gather(changes)
        files += _counted(past, changes, worktree)
    files += file_views(change for change in others if not change.path.endswith("/index"))
    notes = [*described(others), *losses(own + others)]
    patch, headings = ("", {}) if stat else _patch(past, parts, notes)
    undone = {path for _, path in scope.undos()} - {e.change.path for e in scope.standing()}
    for file in files:
        file.undone = not file.worktree and file.path in undone
    return Diff(
        past.session.id,
        scope.agent.name,
        scope.request.id,
        files,
        patch,
        undone=bool(present) and present <= undone,
        unrecorded=scope.unrecorded(),
        earlier=scope.earlier,
        check=_check(scope.request),
        headings=headings,
    )


def _patch(
    past: Past, parts: list[tuple[str, list[Change]]], notes: list[str]
) -> tuple[str, dict[int, str]]:
    """The masked text, and the line that heads each worktree's part of it."""
    if not (notes or any(changes for _, changes in parts)):
        return "", {}
    folders = (agent.profile.folder for agent in past.session.agents.values())
    secrets = kept_secrets(past.store, folders)
    patch, headings = "", {}
    for worktree, changes in parts:
        text = "".join(merge.diff(past.store, layer) for layer in _layers(changes))
        if worktree:
            headings[patch.count("\n")] = worktree
            text = f"# In the worktree of {worktree}, not integrated\n{text}"
        patch += mask(text, secrets)
    patch += mask("".join(f"# {note}\n" for note in notes), secrets)
    if len(patch) > MAX_PATCH_CHARS:
        patch = patch[: patch.rfind("\n", 0, MAX_PATCH_CHARS) + 1]
        kept = patch.count("\n")
        headings = {line: worktree for line, worktree in headings.items() if line < kept}
        patch += "# Cut: the rest is too long\n"
    return patch, headings


def _check(request: Request) -> Command | None:
    if not request.check:
        return None
    return Command(request.check, request.last_check.exit if request.last_check else None)


def _counted(past: Past, changes: list[Change], worktree: str) -> list[FileView]:
    views = {view.path: view for view in file_views(changes, worktree)}
    for layer in _layers(changes):
        for path, (added, removed) in merge.line_counts(past.store, layer).items():
            view = views[path]
            view.added, view.removed = (view.added or 0) + added, (view.removed or 0) + removed
    return list(views.values())


def _layers(changes: list[Change]) -> Iterator[list[Change]]:
    """A file that someone else edited in between appears once for each stretch."""
    while changes:
        first = {change.path: change for change in reversed(changes)}
        yield list(first.values())
        changes = [change for change in changes if first[change.path] is not change]
