"""Run the GPU tests, then time the seed kernels against eager PyTorch and torch.compile.

    make gpu
    PYTHONPATH=. python benchmarks/kernels.py --no-tests 1.40 1.42

It needs torch, Triton and NumPy, and a checkout. It fails if a test does or a seed is wrong.
"""

import argparse
import sys
import traceback

import nextprobe
from nextprobe.evaluators.domains.kernels.devices import gpus
from nextprobe.evaluators.domains.kernels.operations import load_operations
from tests.evaluators.domains.kernels_on_gpu import CHECKS

# Layer norm's speed-up over eager, and a memory-bound seed's time as a share of torch.compile's.
LAYER_NORM, LEAST_SPEEDUP, MOST_OF_COMPILED = "1.40", 3.3, 1.1
HEADING = """\
| Operation | ms | Spread | Over eager | Over torch.compile | GB/s | TFLOP/s | Goals |
|---|---|---|---|---|---|---|---|"""


def passes(check):
    try:
        check()
    except Exception:
        print(f"FAILED {check.__name__}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"passed {check.__name__}", flush=True)
    return True


def row(operation, info):
    """A line of the table."""
    title = f"{operation.id} {operation.name}"
    if not info["timed"]:
        return f"| {title} | failed at {info['stage']}: {' '.join(info['error'].split())} |"
    over_compiled, goals = info.get("speedup_over_compiled"), {}
    if operation.id == LAYER_NORM:
        goals[f"{LEAST_SPEEDUP} times eager"] = info["speedup"] >= LEAST_SPEEDUP
    if operation.memory_bound and over_compiled:
        goals["near torch.compile"] = 1 / over_compiled <= MOST_OF_COMPILED
    cells = [
        title,
        f"{info['milliseconds']['candidate']:.3f}",
        f"{info['spread']['candidate']:.1%}",
        f"{info['speedup']:.2f}",
        f"{over_compiled:.2f}" if over_compiled else " ".join(info["compiled_error"].split()),
        f"{info['gigabytes_per_second']:.0f}",
        f"{info['teraflops']:.1f}" if "teraflops" in info else "",
        "; ".join(f"{goal}: {'met' if is_met else 'MISSED'}" for goal, is_met in goals.items()),
    ]
    return f"| {' | '.join(cells)} |"


def is_timed(operation, shapes):
    try:
        domain = nextprobe.domain("kernels", operations=operation.id, shapes=shapes, devices=[0])
        _, info = domain.evaluator(operation.seed)
    except nextprobe.EvaluatorFault as fault:
        info = {"timed": False, "stage": "the reference", "error": str(fault)}
    print(row(operation, info), flush=True)
    return info["timed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("operations", nargs="*", help="by default, all that have a seed")
    parser.add_argument("--shapes", choices=["full", "reduced"], default="full")
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    if not gpus():
        sys.exit("torch finds no NVIDIA GPU. `make test` checks the kernels without one.")
    seeded = [each for each in load_operations(options.operations) if each.seed]
    results = [] if options.no_tests else [passes(check) for check in CHECKS]
    print(f"\n{gpus()[0].name}, {options.shapes} shapes\n\n{HEADING}", flush=True)
    results += [is_timed(operation, options.shapes) for operation in seeded]
    sys.exit(not all(results))


if __name__ == "__main__":
    try:
        main()
    except (nextprobe.InputError, nextprobe.EvaluatorFault) as error:
        sys.exit(str(error))
