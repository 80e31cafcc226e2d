"""Every launch of a Triton kernel passes through here, to be counted and described."""

import re
import subprocess
import tempfile
from typing import Any

from triton import knobs
from triton.runtime.cache import triton_key
from triton.runtime.jit import JITFunction

# It hashes all of Triton. Done at import, a preloaded session pays for it once.
triton_key()


class Launches:
    """While `is_muted`, launches do nothing. `latest` has the compiled form that each kernel was
    last launched in, which after autotuning is the chosen one."""

    def __init__(self) -> None:
        self.count, self.is_muted = 0, False
        self.doubt = ""  # Why the result of a launch means nothing.
        self.latest: dict[Any, Any] = {}
        self.jit_run = JITFunction.run

        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
            if warmup or self.is_muted:
                return self.compile(kernel, args, keywords)
            self.count += 1
            return self.launch(kernel, grid, args, keywords)

        JITFunction.run = run

    def compile(self, kernel: Any, args: Any, keywords: dict[str, Any]) -> Any:
        """The compiled kernel for these arguments."""
        return self.jit_run(kernel, *args, grid=None, warmup=True, **keywords)

    def launch(self, kernel: Any, grid: Any, args: Any, keywords: dict[str, Any]) -> Any:
        """On the GPU."""
        compiled = self.jit_run(kernel, *args, grid=grid, warmup=False, **keywords)
        self.latest[kernel.fn] = compiled
        return compiled

    def finish_compiling(self) -> list[dict[str, Any]]:
        """After the first call: what each kernel takes of the device."""
        return [resources(compiled) for compiled in self.latest.values()]


def resources(compiled: Any) -> dict[str, Any]:
    """What a compiled kernel takes of the device."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def most(field: str) -> int:
        return max(map(int, re.findall(rf"\b{field}:(\d+)", usage)))

    return {
        "name": compiled.name,
        "registers": most("REG"),
        "spilled_bytes": most("STACK") + most("LOCAL"),
        "shared_bytes": compiled.metadata.shared,
        "warps": compiled.metadata.num_warps,
        "cubin_bytes": len(compiled.asm["cubin"]),
    }
