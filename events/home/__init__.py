"""orq's state folder, and the small files in it."""
