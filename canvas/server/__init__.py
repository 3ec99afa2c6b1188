"""The canvas's web server."""
