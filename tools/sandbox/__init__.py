"""What a command may reach, and how the operating system holds it to that."""
