"""What undo brings back besides files: folders, and git's own state."""
