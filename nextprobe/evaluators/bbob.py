"""The 24 noiseless BBOB functions, from IOHexperimenter."""

import ioh
import numpy as np

from nextprobe.evaluators.problem import Entry, Library, Problem

DIMENSIONS = (2, 3, 5, 10, 20, 40)


class Bbob(Library):
    """Unconstrained, started at the origin, and named like F08_Rosenbrock_5D."""

    def __init__(self) -> None:
        self._problems = {
            f"F{number:02}_{title}_{dimension}D": (number, dimension)
            for number, title in ioh.ProblemClass.BBOB.problems.items()
            for dimension in DIMENSIONS
        }

    def catalogue(self) -> list[Entry]:
        """Every function in each of the suite's usual dimensions."""
        return [Entry(name, dimension, False) for name, (_, dimension) in self._problems.items()]

    def load(self, name: str, repetition: int) -> Problem:
        """Repetition 0 is BBOB's instance 1, and so on: each has its optimum elsewhere."""
        number, dimension = self._problems[name]
        function = ioh.get_problem(number, repetition + 1, dimension, ioh.ProblemClass.BBOB)
        return Problem(name, function, np.zeros(dimension))
