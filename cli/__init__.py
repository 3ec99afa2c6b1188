"""The `orq` command: a client of the daemon and a reader of the log."""
