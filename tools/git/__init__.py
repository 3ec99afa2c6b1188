"""Running git, and where it keeps its files."""
