"""Large matrix products at a CPU's full rate.

torch gives float32 ones to MKL, which on AMD's AVX-512 cores reaches under half the rate of oneDNN.
torch ships both, so they go to oneDNN here, with the same precision. Its operators are private to
torch, so a probe must first find them right and faster.
"""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Under these sizes, compiling a kernel for each new shape costs more than it saves.
_LARGE_PRODUCT, _LARGE_MATRIX = 1 << 25, 1 << 18
# Far from both parity and AMD's 2x: the kernels round differently, so runs must agree on one.
_MIN_SPEEDUP = 1.4
_kernel_wins: bool | None = None


def product_dtype(like: Tensor) -> torch.dtype:
    """The dtype that a matrix product with `like` has here: autocast's, or else its own."""
    kind = like.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else like.dtype


def _kernel(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    after, approximation = ("gelu", "none") if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, after, [], approximation)


def _pack(matrix: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(matrix.T, 128)  # For about so many rows.


def _seconds(multiply: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor) -> float:
    start = time.perf_counter()
    multiply(x, weight)
    return time.perf_counter() - start


def _measure_speedup() -> float:
    """The kernel's, over torch's float32 product. Raises if it is missing, broken or wrong.

    It limits the calling thread to one core for good: on a busy machine, a team of threads would
    time the scheduler. `torch.set_num_threads` would change the whole process.
    """
    torch.get_num_threads()  # A thread's first call would undo the limits.
    library = ctypes.CDLL(torch._C.__file__)
    library.omp_set_num_threads(1)
    library.MKL_Set_Num_Threads_Local(1)

    values = torch.randn(640, 256, dtype=torch.float, generator=torch.Generator().manual_seed(0))
    x, weight = (values / 4).split([128, 512])
    for a, b, tolerance in ((x, weight, 1e-4), (x.bfloat16(), weight.bfloat16(), 2e-2)):
        expected = F.linear(a, b)
        for layout in (b, b.T.contiguous().T, _pack(b.T)):
            if not torch.allclose(_kernel(a, layout), expected, tolerance, tolerance):
                raise ArithmeticError("oneDNN's product differs from torch's.")
    fused, expected = (
        _kernel(x, weight, weight[:, 0].clone(), gelu=True),
        F.linear(x, weight, weight[:, 0]),
    )
    if not torch.allclose(fused, F.gelu(expected), 1e-4, 1e-4):
        raise ArithmeticError("oneDNN's bias or GELU differs from torch's.")
    rounds = [
        [_seconds(multiply, x, weight) for multiply in (F.linear, _kernel)] for _ in range(20)
    ]
    plain, kernel = map(min, zip(*rounds, strict=True))
    return plain / kernel


def _probe() -> bool:
    """In a thread of its own, which the caller's autocast and dispatch modes do not reach."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    with ThreadPoolExecutor(1) as pool:
        speedup = pool.submit(_measure_speedup)
    return speedup.exception() is None and speedup.result() >= _MIN_SPEEDUP


def _kernel_enabled() -> bool:
    global _kernel_wins
    if not torch.backends.mkldnn.enabled:
        return False
    if _kernel_wins is None:
        _kernel_wins = _probe()
    return _kernel_wins


def _suits_kernel(x: Tensor, matrix: Tensor) -> bool:
    large = matrix.dim() == 2 and x.numel() * matrix.size(1) >= _LARGE_PRODUCT
    return large and x.is_cpu and product_dtype(x) == torch.float and _kernel_enabled()


def multiplier(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """`lambda x: x @ matrix` without gradients, for many x.

    It is packed in the kernel's own layout once. That helps bf16 too, where torch calls the same
    kernel but packs the matrix at every call.
    """
    large = matrix.dim() == 2 and matrix.numel() >= _LARGE_MATRIX
    probed = matrix.is_cpu and matrix.dtype in (torch.float, torch.bfloat16)
    if not (large and probed and _kernel_enabled()):
        return partial(rounded_product, matrix=matrix)
    packed = partial(_kernel, weight=_pack(matrix))
    return lambda x: in_round_rows(packed, x) if _kernel_enabled() else x @ matrix


def fixed_linear(weight: Tensor, bias: Tensor, *, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """`F.linear` for many x of the weight's dtype, without gradients, and then maybe a GELU.

    Where oneDNN is faster, the weight is packed once, and all of it is one pass over the result.
    """
    if weight.is_cpu and weight.dtype in (torch.float, torch.bfloat16) and _kernel_enabled():
        return partial(_kernel, weight=_pack(weight.T), bias=bias, gelu=gelu)
    linear = partial(F.linear, weight=weight, bias=bias)
    return (lambda x: F.gelu(linear(x))) if gelu else linear


def spare_rows(rows: int) -> int:
    """How many to add, to reach one of a few sizes.

    oneDNN compiles and keeps a kernel for each shape. That takes longer than a small product, and
    new kernels at every step scatter over the heap, whose gaps are then too small to use again.
    """
    return -rows % max(1 << rows.bit_length() >> 4, 16) if rows > 4 else 0


def in_round_rows(multiply: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`multiply(x)` for [rows, width], on a CPU with `spare_rows` of zeros."""
    if not (x.is_cpu and x.dim() == 2 and (spare := spare_rows(len(x)))):
        return multiply(x)
    return multiply(F.pad(x, (0, 0, 0, spare)))[:-spare]


def product(x: Tensor, matrix: Tensor) -> Tensor:
    """`x @ matrix`."""
    return _Product.apply(x, matrix) if _suits_kernel(x, matrix) else x @ matrix


def rounded_product(x: Tensor, matrix: Tensor) -> Tensor:
    """`product`, for a number of rows that changes from call to call."""
    if _suits_kernel(x, matrix) or is_compiled(x):
        return in_round_rows(partial(product, matrix=matrix), x)
    return x @ matrix


def is_compiled(x: Tensor) -> bool:
    """Whether torch's own product with `x` goes to oneDNN."""
    return x.is_cpu and product_dtype(x) == torch.bfloat16


class Linear(nn.Linear):
    """`nn.Linear` over `product`."""

    def forward(self, x: Tensor) -> Tensor:
        if not _suits_kernel(x, self.weight.T):
            plain = super().forward
            return in_round_rows(plain, x) if is_compiled(x) else plain(x)
        if not torch.is_grad_enabled():
            return _kernel(x, self.weight, self.bias)
        result = _Product.apply(x, self.weight.T)
        return result if self.bias is None else result.add_(self.bias)


class LinearGELU(Linear):
    """`gelu(Linear(x))`, which without gradients is one pass over the result."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not _suits_kernel(x, self.weight.T):
            return F.gelu(super().forward(x))
        return _kernel(x, self.weight, self.bias, gelu=True)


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
