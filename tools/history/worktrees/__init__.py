"""The parts of `tools.history.worktree`."""
