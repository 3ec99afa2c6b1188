"""Looking back and going back: diff, undo and fork."""
