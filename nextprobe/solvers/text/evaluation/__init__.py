"""From a candidate to its score: the budget, the gate and the user's evaluator."""
