"""The engine, and what it keeps beside the log."""
