"""Sweeps of solvers on numerical problems, scored by performance profiles."""
