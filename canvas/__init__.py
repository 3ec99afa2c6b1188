"""The web canvas and voice: one more client of the daemon."""
