"""Reading and writing a project's files."""
