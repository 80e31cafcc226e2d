"""A simple policy for the cant_be_late domain, with guessed constants for the constants backend."""


def decide(now):
    slack = now.deadline - now.elapsed - now.work_left
    # Wait for spot only while this much slack is in hand.
    reserve = 0.05 * now.work_left + 2.0 * now.overhead
    if now.last == "ON_DEMAND":
        if now.spot_available and slack > 2.0 * now.overhead:
            return "SPOT"
        return "ON_DEMAND" if slack < reserve + 1.0 * now.overhead else "NONE"
    if now.spot_available:
        return "SPOT"
    return "ON_DEMAND" if slack < reserve else "NONE"
