"""Keeping the file history small, and its folders where the log says."""
