"""A sweep's one pipeline: plan and run (dispatch), store (storage), audit, and report (reporting).

Each step asks the sweep's `Suite` for whatever depends on its kind. A new kind is a folder in
suites/.
"""
