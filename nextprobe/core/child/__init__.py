"""What runs in a child process, before the code that it was started for. It imports nothing else
of ours, which a sandbox could not reach, and little besides, since it runs at each evaluation."""
