"""What solvers are tried on."""
