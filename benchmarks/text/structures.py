"""Texts with a structure and constants, and SIMULATED proposers that rewrite both.

A text is a list of `term_K = weight` lines. Of 12 terms, 5 are useful, each at a weight of its own,
and the others only cost. The proposer adds or drops a term, and picks a useful one more often than
chance would. No figure from here says anything of a real model.
"""

import math
import random
import re
from statistics import fmean

TERMS, USEFUL = 12, 5


def read(text):
    return {int(k): float(weight) for k, weight in re.findall(r"term_(\d+) = ([-+.\de]+)", text)}


def write(terms):
    return "\n".join(f"term_{k} = {weight:.4f}" for k, weight in sorted(terms.items()))


class Terms:
    """`blur` is how far off the proposer's weights are, as the deviation of their logarithm.
    `grip` is how much a wrong weight costs. With `examples`, each wants weights of its own."""

    def __init__(self, seed, blur, grip, examples=0):
        self.rng = rng = random.Random(seed)
        self.blur, self.grip = blur, grip
        self.right = {k: rng.lognormvariate(0, 1) for k in rng.sample(range(TERMS), USEFUL)}

        def draw(count):
            return [[rng.gauss(0, 0.3) for _ in range(TERMS)] for _ in range(count)]

        self.arguments = {"dataset": draw(examples), "valset": draw(examples)} if examples else {}
        self.unseen = draw(300) if examples else [None]
        first = next(iter(self.right))
        self.seed = write({first: self._guess(first)})

    def evaluate(self, candidate, example=None):
        terms, shifts = read(candidate), example or [0] * TERMS
        total = -0.2 * len(terms.keys() - self.right.keys())
        for k in terms.keys() & self.right.keys():
            miss = math.log(max(terms[k], 1e-9) / self.right[k]) - shifts[k]
            total += 1.5 * math.exp(-self.grip * miss**2) - 0.5
        return total / USEFUL

    def propose(self, prompt):
        rng = self.rng
        terms = read(re.search(r"# The current text.*\n(`+)\n((?s:.*?))\n\1\n", prompt)[2])
        missing = sorted(self.right.keys() - terms.keys())
        k = rng.choice(missing) if missing and rng.random() < 0.3 else rng.randrange(TERMS)
        if k in terms and len(terms) > 1 and rng.random() < 0.5:
            del terms[k]
        else:
            terms[k] = self._guess(k)
        return f"```\n{write(terms)}\n```"

    def quality(self, result):
        return [fmean(self.evaluate(result.best_candidate, e) for e in self.unseen)]

    def _guess(self, k):
        return max(self.right.get(k, 1.0) * self.rng.lognormvariate(0, self.blur), 1e-4)
