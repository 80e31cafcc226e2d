"""Search methods: each asks for points and is told their values, over explicit state."""
