"""The agent in an outside harness: the tools over MCP, and the programs that a sweep starts."""
