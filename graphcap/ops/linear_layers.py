"""graphcap's matrix products inside a model that is not graphcap's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from graphcap.ops.products import rounded_product
from graphcap.ops.step_product import StepProduct


class LinearLayers(TorchFunctionMode):
    """A context in which linear layers multiply by `product`. Their hooks and wrappers still apply.

    Args:
        repeated: For a time loop: each weight gets a `StepProduct` for as long as this lasts.
    """

    def __init__(self, *, repeated: bool = False) -> None:
        super().__init__()
        self.repeated, self.products = repeated, dict[Tensor, Callable[[Tensor], Tensor]]()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.linear and len(args) == 3:
            x, weight, bias = args
        elif function is torch.addmm and not kwargs:  # GPT-2's layers.
            bias, x, weight = args
        else:
            weight = None
        if type(weight) is not nn.Parameter:
            return function(*args, **kwargs or {})
        if weight not in self.products:
            matrix = weight.T if function is F.linear else weight
            once = partial(rounded_product, matrix=matrix)
            self.products[weight] = StepProduct(matrix) if self.repeated else once
        result = self.products[weight](x.flatten(0, -2)).unflatten(0, x.shape[:-1])
        return result if bias is None else result + bias.to(result.dtype)
