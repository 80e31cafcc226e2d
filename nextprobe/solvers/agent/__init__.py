"""A language model as the controller: the tools as it sees them, and the built-in runner."""
