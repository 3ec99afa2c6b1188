"""From what the user sent to a request in the log."""
