"""What a sweep is: its file's keys, and its manifest."""
