"""The improvement of a file, or of a domain's seed."""
