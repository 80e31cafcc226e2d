"""A very small run of the domain `kernels`."""

from nextprobe.evaluators.domains.kernels.operations import load_operations

OPTIONS = {"operations": ["1.48", "1.40"], "shapes": "reduced", "devices": "none"}
# The run starts from the seed of 1.48. The first text solves 1.40, and the second nothing.
SMALL = {"kernels": (OPTIONS, [load_operations(["1.40"])[0].seed, "class ModelNew: ..."])}
