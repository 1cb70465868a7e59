"""Large matrix products at a CPU's full rate.

torch gives float32 ones to MKL, which on AMD's AVX-512 cores reaches under half the rate of oneDNN.
torch ships both, so they go to oneDNN here, with the same precision.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HAS_KERNEL = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# Under these sizes, compiling a kernel for each new shape costs more than it saves.
_LARGE_PRODUCT, _LARGE_MATRIX = 1 << 25, 1 << 18


def product_dtype(like: Tensor) -> torch.dtype:
    """The dtype that a matrix product with `like` has here: autocast's, or else its own."""
    kind = like.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else like.dtype


def _kernel(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


def _suits_kernel(x: Tensor, matrix: Tensor) -> bool:
    large = matrix.dim() == 2 and x.numel() * matrix.size(1) >= _LARGE_PRODUCT
    return large and _HAS_KERNEL and x.is_cpu and product_dtype(x) == torch.float


def multiplier(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """`lambda x: x @ matrix` without gradients, for many x.

    It is put in the kernel's own layout once, which helps bf16 too.
    """
    large = matrix.dim() == 2 and matrix.numel() >= _LARGE_MATRIX
    if not (large and _HAS_KERNEL and matrix.is_cpu and matrix.dtype != torch.double):
        return lambda x: product(x, matrix)
    arranged = torch.ops.mkldnn._reorder_linear_weight(matrix.T, 128)  # For about so many rows.
    return lambda x: _kernel(x, arranged)


def product(x: Tensor, matrix: Tensor) -> Tensor:
    """`x @ matrix`."""
    return _Product.apply(x, matrix) if _suits_kernel(x, matrix) else x @ matrix


class Linear(nn.Linear):
    """`nn.Linear` over `product`."""

    def forward(self, x: Tensor) -> Tensor:
        if not _suits_kernel(x, self.weight.T):
            return F.linear(x, self.weight, self.bias)
        result = _Product.apply(x, self.weight.T)
        return result if self.bias is None else result.add_(self.bias)


def matrix_gradient(x: Tensor, gradient: Tensor, matrix: Tensor) -> Tensor:
    """That of `x @ matrix`, in the matrix's own memory layout, which saves autograd a copy."""
    return product(x.mT, gradient) if matrix.stride(-1) == 1 else product(gradient.mT, x).mT


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(x, matrix)
        return _kernel(x, matrix.T).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, matrix = ctx.saved_tensors
        gradient, (for_x, for_matrix) = gradient.contiguous(), ctx.needs_input_grad
        rows = x.flatten(0, -2), gradient.flatten(0, -2)
        return (
            product(gradient, matrix.T) if for_x else None,
            matrix_gradient(*rows, matrix) if for_matrix else None,
        )
