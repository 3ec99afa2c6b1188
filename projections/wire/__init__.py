"""What the daemon's API takes and gives."""
