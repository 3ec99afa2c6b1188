"""The daemon's side: it finds a worker for a folder, and sends it the calls."""
