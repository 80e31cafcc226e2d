"""The steps of a sweep: planning, trials, workers, storage and tracking."""
