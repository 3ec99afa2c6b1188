"""What agents did: changes to review, and a session as it was at any event."""
