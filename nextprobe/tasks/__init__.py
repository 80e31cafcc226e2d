"""What needs both a solver and a problem: single runs, and the steps of a sweep."""
