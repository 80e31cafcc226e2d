"""How the outputs of an evaluation become the one number that is minimized."""

import math
from collections.abc import Sequence
from typing import Any

from nextprobe.core.reals import real


class Merit:
    """An objective with one output, which is its merit. The journal keeps outputs, never merits."""

    def outputs(self, returned: Any) -> tuple[float, ...]:
        """What the objective returned, as a vector. NaN and infinities pass; they are failures."""
        if isinstance(returned, float):
            return (float(returned),)
        return (real(returned, "The objective's value"),)

    def value(self, outputs: Sequence[float]) -> float:
        """NaN if there are no outputs, as after an exception."""
        return outputs[0] if outputs else math.nan
