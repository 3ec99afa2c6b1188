"""Makes the branch: one commit for each request. All of it blocks."""

from collections.abc import Mapping

from msgspec.structs import replace

from orchestrator.errors import BadInput, Refused, Unknown
from orchestrator.evidence.land import copies, description, foreign
from orchestrator.evidence.land.replay import Replayed, replay
from orchestrator.evidence.land.selection import Work, left_out
from orchestrator.evidence.land.staging import Staging, users_git
from orchestrator.history.scope import Scope, names
from projections.views.changes import file_views, net
from projections.views.display import count
from projections.wire.api import Spend
from projections.wire.evidence import Commit, Land, Landed
from projections.wire.history import FileView, Left
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.merge import counted_lines
from tools.history.names import as_path, as_text
from tools.history.store import differences
from tools.history.worktrees.record import resolve

# A dry run's commits are thrown away, so it needs no name of the user's.
ANYONE = {
    f"GIT_{who}_{part}": "orq" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


def make(scope: Scope, order: Land) -> Landed:
    past, project = scope.past, scope.past.session.project
    users = _repository(project, order.env)
    _check_name(users, order.branch)
    landed = Landed(
        session=past.session.id,
        agent=scope.agent.name,
        branch=order.branch,
        base=_base(users, scope, order.onto),
        usage=Spend.total(Spend.of(request.spent) for request in scope.requests),
        notes=_notes(scope),
    )
    with past.store.scratch() as scratch:
        env = order.env | ANYONE if order.dry_run else order.env
        staging = Staging(past.store, scratch, project, env, landed.base)
        staging.check_identity()
        work, left = _work(staging, scope)
        past.gather(entry.change for entries in work.values() for entry in entries)
        users_files = copies.users_files(staging, scope, work)
        left |= left_out(staging, scope.folder, work, order.env)
        lasting = (path for path in sorted(left) if path not in work or net(work[path]))
        landed.left = [Left(as_text(path), left[path]) for path in lasting]
        work = {path: entries for path, entries in work.items() if path not in left}
        replayed = replay(staging, scope, work, users_files)
        if replayed.blocked:
            return replace(landed, blocked=replayed.blocked)
        landed.commits = _commit(staging, scope, replayed)
        landed.files = _files(staging, landed.commits, work)
        if not landed.files:
            if any(map(net, work.values())):
                landed.notes.append(
                    "Its work is committed already. --onto starts from before that."
                )
            return replace(landed, commits=[])
        if _signs(users):
            landed.notes.append("The commits are not signed: `git rebase -f -S` signs them.")
        if not order.dry_run:
            staging.publish(landed.commits[-1].id, order.branch)
    return replace(landed, made=not order.dry_run)


def _signs(users: Git) -> bool:
    """Orq's own setting, which turns signing off, comes last."""
    values = users.line("config", "--type=bool", "--get-all", "commit.gpgSign").split()
    return values[-2:-1] == ["true"]


def _repository(project: str, env: Mapping[str, str]) -> Git:
    if not layout.of(project).exists:
        raise Refused(f"{project} is no git repository, so it can have no branch.")
    users = users_git(project, env)
    if users.line("rev-parse", "--show-object-format") != "sha1":
        raise Refused(f"{project} is a SHA-256 repository, where orq cannot make a branch.")
    return users


def _check_name(users: Git, name: str) -> None:
    ref = f"refs/heads/{name}"
    try:
        if name.startswith("-") or name in ("HEAD", "@") or "\0" in name:
            raise GitError(name)
        users("check-ref-format", ref)
    except GitError:
        raise BadInput(f"{name!r} cannot be the name of a branch.") from None
    taken = users.line("for-each-ref", "--format=%(refname)", "refs/heads").split("\n")
    taken.append(users.line("symbolic-ref", "-q", "HEAD", ok=(0, 1)))  # which may have no commit
    for other in filter(None, taken):
        if f"{ref}/".startswith(f"{other}/") or other.startswith(f"{ref}/"):
            there = other.removeprefix("refs/heads/")
            raise Refused(f"There is a branch {there} already. Give --branch another name.")


def _base(users: Git, scope: Scope, onto: str | None) -> str:
    """For a worktree, the last commit that it shares with the user."""
    if onto is not None:
        found = "" if onto.startswith("-") or "\0" in onto else resolve(users, onto)
        if not found:
            raise Unknown(f"The repository has no commit {onto!r}.")
        return found
    head = resolve(users, "HEAD")
    branch = next((a.profile.branch for a in reversed(scope.agent.chain) if a.profile.branch), "")
    own = resolve(users, f"refs/heads/{branch}") if branch and head else ""
    return (users.line("merge-base", head, own, ok=(0, 1)) if own else "") or head


def _work(staging: Staging, scope: Scope) -> tuple[Work, dict[str, str]]:
    """What stands, by path, and why some paths are left out already."""
    work: Work = {}
    left = {}
    for entry in foreign.without_switches(staging, scope, scope.standing()):
        change, path = entry.change, as_path(entry.change.path)
        if change.kind != "file":
            continue
        if change.background and not scope.names(change.path):
            left[path] = "Changed beside a background command, so left out unless you name it"
        else:
            work.setdefault(path, []).append(entry)
    return work, {path: why for path, why in left.items() if path not in work}


def _notes(scope: Scope) -> list[str]:
    notes = []
    if lacking := scope.unrecorded():
        notes.append(f"The changes of {count(lacking, 'command')} were not recorded.")
    work = scope.work()
    own = {entry.change.path for entry in work.pop(scope.folder, [])}
    if apart := sorted({c.path for entries in work.values() for c in net(entries)} - own):
        notes.append(f"Only in a colleague's worktree, and not integrated: {names(apart)}.")
    return notes


def _commit(staging: Staging, scope: Scope, replayed: Replayed) -> list[Commit]:
    git, parent, commits = staging.git, staging.base, []
    git("read-tree", parent or "--empty")
    last = git.line("write-tree", "--missing-ok")
    for request in scope.requests:
        versions = replayed.by_request.get(request.id)
        if not versions:
            continue
        git.stage((version.mode, version.id, path) for path, version in versions.items())
        tree = git.line("write-tree", "--missing-ok")
        if tree != last:
            text = description.message(request).encode(errors="replace")
            made = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", tree)
            parent = git.line(*made, *(("-p", parent) if parent else ()), stdin=text)
            commits.append(Commit(parent, request.id, description.subject(request)))
        last = tree
    return commits


def _files(staging: Staging, commits: list[Commit], work: Work) -> list[FileView]:
    if not commits:
        return []
    git, tip = staging.git, commits[-1].id
    base = staging.base or git.line("hash-object", "-t", "tree", "--stdin")
    counts = counted_lines(git("diff-tree", "-r", "--numstat", "-z", "--no-renames", base, tip))
    views = file_views(differences(git, base, tip))
    for view in views:
        view.added, view.removed = counts.get(view.path, (None, None))
        view.observed = any(entry.change.observed for entry in work[as_path(view.path)])
    return views
