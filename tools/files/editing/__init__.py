"""What is said of an edit: its diff, a near miss, and whether it broke the file."""
