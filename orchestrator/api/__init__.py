"""The HTTP API on the private socket. docs/api.md lists its routes."""
