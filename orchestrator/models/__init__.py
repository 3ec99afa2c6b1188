"""The model server, reached through the `anthropic` SDK."""
