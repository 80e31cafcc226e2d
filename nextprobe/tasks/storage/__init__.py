"""A sweep's folder: attempts in progress, histories, and their repair."""
