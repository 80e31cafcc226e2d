"""The 31 operations of the kernel domain: PyTorch references, and Triton seeds for some.

A reference is stored at full size. A line such as `ROWS = 4096  # reduced: 70` gives both sizes.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nextprobe import data
from nextprobe.core.names import choose

TEXTS = data.FOLDER / "domains" / "kernels"
SIZE = re.compile(r"^(?P<name>\w+) = (?P<full>\d+)  # reduced: (?P<reduced>\d+)$", re.MULTILINE)

CONVOLUTION = ("convolution",)
LINEAR = ("addmm", "mm")
BATCHED = ("baddbmm", "bmm")

# Id: name, whether memory bounds it, and the operators that a candidate may call.
CATALOG: dict[str, tuple[str, bool, tuple[str, ...]]] = {
    "1.1": ("matmul", False, ()),
    "1.3": ("batched_matmul", False, ()),
    "1.6": ("long_matmul", False, ()),
    "1.18": ("transposed_matmul", False, ()),
    "1.33": ("batch_norm", True, ()),
    "1.40": ("layer_norm", True, ()),
    "1.42": ("max_pool", True, ()),
    "1.48": ("mean", True, ()),
    "1.54": ("conv3d", False, ()),
    "1.57": ("conv_transpose2d", False, ()),
    "1.65": ("conv_transpose2d_wide", False, ()),
    "1.77": ("conv_transpose3d", False, ()),
    "1.82": ("depthwise_conv", True, ()),
    "1.86": ("separable_conv", False, ()),
    "2.1": ("conv_relu_bias", False, CONVOLUTION),
    "2.2": ("conv_transpose_clamp", False, CONVOLUTION),
    "2.8": ("conv_pool_sum", False, CONVOLUTION),
    "2.18": ("linear_reductions", False, LINEAR),
    "2.23": ("conv_group_norm_mean", False, CONVOLUTION),
    "2.28": ("linear_norm_gate", False, LINEAR),
    "2.33": ("linear_scale_batch_norm", False, LINEAR),
    "2.43": ("conv_pool_logsumexp", False, CONVOLUTION),
    "3.1": ("mlp", False, LINEAR),
    "3.5": ("alexnet", False, CONVOLUTION + LINEAR),
    "3.8": ("resnet_block", False, CONVOLUTION),
    "3.11": ("vgg16", False, CONVOLUTION + LINEAR),
    "3.20": ("mobilenet_v2", False, CONVOLUTION + LINEAR),
    "3.21": ("mbconv", False, CONVOLUTION),
    "3.33": ("rnn_step", False, LINEAR),
    "3.38": ("bidirectional_lstm", False, LINEAR + BATCHED),
    "3.43": ("causal_attention", False, LINEAR + BATCHED),
}


@dataclass(frozen=True)
class Operation:
    """Something to write a kernel for.

    Attributes:
        id: KernelBench's level and number, such as "1.40".
        name: A short identifier, such as "layer_norm".
        source: A file that defines `Model`, `get_inputs()` and `get_init_inputs()`.
        seed: A file that defines `ModelNew`, if there is one to start from.
        memory_bound: Whether bandwidth, rather than arithmetic, limits the reference.
        allowed: The aten compute operators that a candidate may call, since they are only a part
            of the operation.
    """

    id: str
    name: str
    source: str
    seed: str | None = None
    memory_bound: bool = False
    allowed: tuple[str, ...] = ()


def load_operations(ids: Iterable[str] = (), reduced: bool = False) -> list[Operation]:
    """The operations with these ids or names, each once and in the order given, or all of them.

    `reduced` shrinks their shapes to what Triton's interpreter can run.
    """
    keys = {key: key for key in CATALOG} | {name: key for key, (name, _, _) in CATALOG.items()}
    chosen = dict.fromkeys(keys[choose("operation", given, keys)] for given in ids)
    return [_load(key, reduced) for key in chosen or CATALOG]


def _load(key: str, reduced: bool) -> Operation:
    name, memory_bound, allowed = CATALOG[key]
    reference = (TEXTS / "references" / f"{name}.py.txt").read_text(encoding="utf-8")
    source = SIZE.sub(r"\g<name> = \g<reduced>" if reduced else r"\g<name> = \g<full>", reference)
    path = TEXTS / "seeds" / f"{name}.py.txt"
    seed = path.read_text(encoding="utf-8") if path.is_file() else None
    return Operation(key, name, source, seed, memory_bound, allowed)
