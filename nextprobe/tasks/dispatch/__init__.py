"""Which trials a sweep has, which are due, and handing them to workers."""
