"""Single runs, as the commands minimize, optimize and mcp start them."""
