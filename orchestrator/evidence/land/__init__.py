"""`orq land`: a branch of the user's repository that holds one agent's changes, from the log."""
