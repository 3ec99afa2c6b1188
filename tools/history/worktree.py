"""An isolated agent's worktree and branch, and how its work reaches another folder.

A worktree is a repository of its own, which borrows the objects of the user's. Its work leaves it
in two ways: as commits, on one branch of the user's repository (`branch`), and byte for byte, into
a folder's files (`deliver`). The user's index, files and other branches are never touched.
"""

from tools.history.worktrees.backup import pack, pack_branch, unpack
from tools.history.worktrees.conflicts import Conflicting
from tools.history.worktrees.deletions import only_hidden, only_moved
from tools.history.worktrees.deliver import (
    Integration,
    Undone,
    has_begun,
    integrate,
    is_delivered,
    outlook,
    plan_integration,
    was_taken_back,
)
from tools.history.worktrees.make import (
    Worktree,
    all_or_none,
    create,
    folder_named,
    fork,
    not_committed,
    refork,
    refresh,
    stamps,
)
from tools.history.worktrees.record import TRIAL, When, exists, folders, sender_env, was_removed
from tools.history.worktrees.snapshot import File, first_files, save, uncommitted
from tools.history.worktrees.upkeep import (
    delivered_versions,
    follow_project,
    has_news,
    remove,
    tidy_repositories,
)

__all__ = [
    "TRIAL",
    "Conflicting",
    "File",
    "Integration",
    "Undone",
    "When",
    "Worktree",
    "all_or_none",
    "create",
    "delivered_versions",
    "exists",
    "first_files",
    "folder_named",
    "folders",
    "follow_project",
    "fork",
    "has_begun",
    "has_news",
    "integrate",
    "is_delivered",
    "not_committed",
    "only_hidden",
    "only_moved",
    "outlook",
    "pack",
    "pack_branch",
    "plan_integration",
    "refork",
    "refresh",
    "remove",
    "save",
    "sender_env",
    "stamps",
    "tidy_repositories",
    "uncommitted",
    "unpack",
    "was_removed",
    "was_taken_back",
]
