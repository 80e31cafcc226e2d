"""Running code that a model wrote. The far side is `core/child/guest.py`."""
