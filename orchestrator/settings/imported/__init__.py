"""The files that people keep for Claude Code and Codex. Only the files named here are read."""
