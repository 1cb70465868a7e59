"""A linear layer whose weights stay as they are, for inference."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.ops.products import _kernel, _kernel_enabled, _pack


def fixed_linear(weight: Tensor, bias: Tensor, *, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """`F.linear` for many x of the weight's dtype, without gradients, and then maybe a GELU.

    Where oneDNN is faster, the weight is packed once, and all of it is one pass over the result.
    """
    if weight.is_cpu and weight.dtype in (torch.float, torch.bfloat16) and _kernel_enabled():
        return partial(_kernel, weight=_pack(weight.T), bias=bias, gelu=gelu)
    linear = partial(F.linear, weight=weight, bias=bias)
    return (lambda x: F.gelu(linear(x))) if gelu else linear
