"""Plan experiments four at a time, when you run them yourself: in a lab, or on a cluster."""

import numpy as np

import nextprobe

rng = np.random.default_rng(0)


def measure_yield(temperature, minutes):
    """This stands in for the lab: A turns into B, which decays. The measurement is noisy."""
    forming = 0.05 * np.exp((temperature - 60) / 25)
    decay = 0.005 * np.exp((temperature - 60) / 12)
    share = forming / (forming - decay) * (np.exp(-decay * minutes) - np.exp(-forming * minutes))
    return 100 * share + rng.normal(scale=0.3)


# With a run_dir, the process may end between asking and telling; `pending` then has the points.
optimizer = nextprobe.Optimizer([80, 30], bounds=[(20, 100), (5, 120)], budget=40, seed=0)
while not optimizer.done:
    batch = optimizer.ask(4)
    yields = [measure_yield(*conditions) for conditions in batch]
    optimizer.tell(batch, -np.array(yields))  # To maximize, tell the negative.

result = optimizer.result()
temperature, minutes = result.x
print(f"Yield {-result.fun:.1f} ± {result.fun_error:.1f}%", end=" ")
print(f"after {minutes:.0f} minutes at {temperature:.0f} °C")
