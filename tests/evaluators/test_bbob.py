import ioh
import numpy as np

from nextprobe.evaluators.bbob import Bbob


def test_each_repetition_is_another_instance():
    for repetition in (0, 3):
        optimum = ioh.get_problem(8, repetition + 1, 5).optimum
        problem = Bbob().load("F08_Rosenbrock_5D", repetition)
        assert problem.fun(np.array(optimum.x)) == optimum.y < problem.fun(problem.x0)
