"""The log: its format, its one writer, its readers and its copies."""
