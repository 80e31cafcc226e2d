"""Tuning the numbers in a text with the numerical solver, and no model."""
