"""Finding files with ripgrep."""
