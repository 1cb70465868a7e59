"""tanh at the speed of a sigmoid."""

import torch
from torch import Tensor


def tanh(x: Tensor, *, overwrite: bool = False) -> Tensor:
    """To within 2e-7. In float32 torch leaves it to MKL, which on AMD takes five times as long.

    With `overwrite`, the result takes the memory of `x` and has no gradient.
    """
    if not (x.is_cpu and x.dtype == torch.float):
        return x.tanh_() if overwrite else x.tanh()
    if overwrite:
        return x.mul_(2).sigmoid_().mul_(2).sub_(1)
    return (x + x).sigmoid_().mul(2).sub_(1)
