"""Journals and trials, read back for pages and summaries."""
