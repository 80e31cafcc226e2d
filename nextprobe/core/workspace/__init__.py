"""Where a user's command runs: in its folder, in a private version of that, or confined."""
