"""Derivative-free minimization of a function of real numbers."""
