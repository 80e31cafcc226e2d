"""One trial as a plain function, and the worker process that calls it."""
