"""What happens next, as pure functions of a session: `decide` and `due`."""
