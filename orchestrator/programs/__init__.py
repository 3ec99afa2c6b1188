"""Other agent programs: those that orq drives over ACP, and those that reach it over MCP."""
