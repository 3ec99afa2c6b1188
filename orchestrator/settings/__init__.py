"""What orq reads from the user's and the project's files. Every function here blocks."""
