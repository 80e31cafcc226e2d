"""Tune the numbers in a piece of code, with no language model. All else stays as it is written."""

import random

import nextprobe

POLICY = """\
def order(stock, sold_yesterday):
    reorder_at = 5.0  # tune: 0 to 100
    fill_to = 30.0  # tune: 10 to 200
    trend = 0.0  # tune: -2 to 2
    return max(fill_to - stock, 0) if stock < reorder_at + trend * sold_yesterday else 0
"""


def evaluate(candidate, example):
    """A shop's daily profit over 100 days. The example is the seed of their demand."""
    policy = {}
    exec(candidate, policy)  # Only numbers change. For code that a model wrote, use a Sandbox.
    rng, stock, sold, profit = random.Random(example), 20.0, 0.0, 0.0
    for _ in range(100):
        ordered = policy["order"](stock, sold)
        sold = min(stock, rng.expovariate(1 / 10))
        stock += ordered - sold
        profit += 3 * sold - 0.1 * stock - 20 * (ordered > 0)
    return profit / 100


result = nextprobe.optimize_anything(
    POLICY,
    evaluator=evaluate,
    dataset=list(range(5)),
    valset=list(range(5, 10)),
    test_set=list(range(10, 30)),
    config=nextprobe.GEPAConfig(
        engine=nextprobe.EngineConfig(backend="constants", max_metric_calls=300)
    ),
)
print(result.best_candidate)
print(f"Daily profit on unseen demand: {result.test.seed:.1f} -> {result.test.best:.1f}")
