"""Calling a user's evaluator, and reading what it returns and prints."""
