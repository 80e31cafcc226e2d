"""A threshold policy for the domain cant_be_late. Its constants are guesses, marked for tuning."""

RESERVE = 0.05  # tune: 0.01 to 1
SPARE_STARTS = 1.0  # tune: 0.1 to 20
PROOF = 1.0  # tune: 0.1 to 20
RELEASE = 1.0  # tune: 0.1 to 20

spot_for = 0.0


def decide(now):
    """Wait for spot while there is slack in reserve. Leave on-demand for spot that has lasted."""
    global spot_for
    spot_for = spot_for + now.tick if now.spot_available else 0.0
    slack = now.deadline - now.elapsed - now.work_left - now.overhead
    reserve = RESERVE * now.work_left + SPARE_STARTS * now.overhead
    if now.last != "ON_DEMAND":
        if now.spot_available:
            return "SPOT"
        return "ON_DEMAND" if slack < reserve else "NONE"
    if now.spot_available:
        return "SPOT" if spot_for >= PROOF * now.overhead else "ON_DEMAND"
    return "ON_DEMAND" if slack < reserve + RELEASE * now.overhead else "NONE"
