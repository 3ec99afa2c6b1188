"""`orq chat` on a terminal."""
