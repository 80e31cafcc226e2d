"""Controllers given as text: the autopilot's settings, a program, or the agent's instructions."""
