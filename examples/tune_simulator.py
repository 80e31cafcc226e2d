"""Tune the gains of an oven's controller, with bounds, failures and a journal.

python tune_simulator.py        # 30 simulations
python tune_simulator.py 80     # 50 more, on top of those
nextprobe show runs/oven
"""

import sys
from collections import deque

import nextprobe

SETPOINT, LIMIT = 180.0, 200.0


def simulate(gains):
    """The mean error in degrees over ten minutes, in steps of a second."""
    proportional, integral, derivative = gains
    temperature, accumulated, slope, total = 20.0, 0.0, 0.0, 0.0
    on_its_way = deque([0.0] * 15)  # The heat arrives 15 seconds late.
    for _ in range(600):
        error = SETPOINT - temperature
        accumulated += error
        power = proportional * error + integral * accumulated - derivative * slope
        on_its_way.append(max(power, 0.0))
        slope = (on_its_way.popleft() + 20.0 - temperature) / 120
        temperature += slope
        if temperature > LIMIT:
            raise RuntimeError("the oven overheated")
        total += abs(error)
    return total / 600


result = nextprobe.minimize(
    simulate,
    [1.0, 0.005, 0.0],
    bounds=[(0, 10), (0, 0.1), (0, 50)],
    budget=int(sys.argv[1]) if len(sys.argv) > 1 else 30,
    on_error="skip",  # An exception is a failed evaluation, which the search steers around.
    run_dir="runs/oven",  # The same call resumes, and a larger budget continues.
    seed=0,
)
print(result.message)
print(f"Mean error: {result.history.fun[0]:.1f} -> {result.fun:.1f} degrees, with gains {result.x}")
