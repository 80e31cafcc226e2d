"""The reference's process, which no candidate's code enters: expected outputs and baselines."""

import copy
from typing import Any

import torch

from .player import Player, tensors


class Reference(Player):
    """The operation in double precision, in eager PyTorch, and under torch.compile."""

    def __init__(self, source: str, device: str, seed: int) -> None:
        super().__init__(source, device, seed)
        self._modules = {"eager": self.template}

    def run(self, name: str) -> float:
        """The seconds of a call of "eager" or "compiled"."""
        if name not in self._modules:
            backend = "inductor" if self.is_gpu else "eager"
            self._modules[name] = torch.compile(self.template, backend=backend)
        return self.clock(self._modules[name])

    def lap(self, name: str, most: int, seed: int) -> list[Any]:
        """A call's seconds, and at once a few of its results."""
        return [self.run(name), self.sample(most, seed, scans=False)]

    def run_exactly(self) -> None:
        """In double precision; or as it is, if it cannot be that or does not fit."""
        try:
            torch.set_default_dtype(torch.float64)
            exact = copy.deepcopy(self.template).double()
            self.clock(lambda *inputs: exact(*map(_doubled, inputs)))
            return
        except RuntimeError:
            pass
        finally:
            torch.set_default_dtype(torch.float32)
        self.clock(lambda *inputs: self.template(*copy.deepcopy(inputs)))

    def work(self) -> list[int]:
        """The bytes that a call must move at least, and the arithmetic of its products."""
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter:
            self.clock(self.template)
        moved = [*tensors(self.inputs), *self.template.parameters(), *self.outputs]
        return [sum(each.nbytes for each in moved), counter.get_total_flops()]


def _doubled(value: Any) -> Any:
    is_real = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(torch.float64, copy=True) if is_real else copy.deepcopy(value)
