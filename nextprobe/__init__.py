"""Optimization where every evaluation is dear."""

__version__ = "0.1.0"
