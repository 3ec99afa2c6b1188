"""The tools that act on agents rather than on files, one a file."""
