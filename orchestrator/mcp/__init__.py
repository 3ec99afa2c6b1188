"""MCP servers as tools for orq's own agents."""
