"""Versions of a project's files: keeping, comparing, merging and restoring them."""
