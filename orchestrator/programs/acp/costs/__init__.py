"""What a program has used, and what that costs."""
