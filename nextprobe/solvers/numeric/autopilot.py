"""The default controller: a policy over the tools, with no language model."""

from dataclasses import dataclass, field

from nextprobe.solvers.numeric.engine import Call, View
from nextprobe.solvers.numeric.methods.base import Reason
from nextprobe.solvers.numeric.methods.rebuild import RebuildArguments
from nextprobe.solvers.numeric.settings import Settings
from nextprobe.solvers.numeric.taylor.method import TaylorArguments


@dataclass(frozen=True)
class Autopilot:
    settings: Settings = field(default_factory=Settings)

    def decide(self, run: View) -> Call:
        if not run.calls:
            return Call("taylor")
        last = run.calls[-1]
        if last.reason == Reason.NUMERICAL:
            return Call("rebuild", RebuildArguments())
        if last.tool != "taylor":
            return Call("taylor")
        return Call("taylor", TaylorArguments(restart=True))
