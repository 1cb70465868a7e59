"""A matrix that a time loop multiplies by, or looks words up in, at every step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from graphcap.ops.autograd import must_be_called, plain_gradients
from graphcap.ops.products import matrix_gradient, multiplier, product_dtype, spare_rows

Tapes = dict[int, list[tuple[Tensor, Tensor]]]
"""For each backward pass, the steps' inputs and gradients."""


class StepProduct:
    """`product(x)` is `x @ matrix`, for a matrix of shape [..., in, out].

    Autograd would compute and add up a thin product per step for the matrix's gradient. Here the
    steps only note their inputs and gradients, and one wide product follows the last of them. It
    is returned through autograd, so hooks such as DDP's see it.
    """

    def __init__(self, matrix: Tensor, dtype: torch.dtype | None = None) -> None:
        self.tapes: Tapes = defaultdict(list)
        self.dtype = dtype or product_dtype(matrix)
        self.matrix = _Collect.apply(matrix, self.dtype, self.tapes)

    @cached_property
    def forwards(self) -> Callable[[Tensor], Tensor]:
        return multiplier(self.matrix.detach())

    @cached_property
    def backwards(self) -> Callable[[Tensor], Tensor]:
        return multiplier(self.matrix.detach().mT)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype) if x.is_floating_point() else x
        if self.matrix.requires_grad or x.requires_grad:
            return _Step.apply(x, self.matrix, self)
        return self.forwards(x)


def step_linear(layer: nn.Linear) -> tuple[Callable[[Tensor], Tensor], Tensor | float]:
    """A linear layer for a time loop: `layer(x)` is `bias + product(x)` for the pair returned."""
    if must_be_called(layer):
        return layer, 0.0
    return StepProduct(layer.weight.T), 0.0 if layer.bias is None else layer.bias


def step_embedding(layer: nn.Embedding) -> Callable[[Tensor], Tensor]:
    """An embedding for a time loop: the product with the words' one-hot rows."""
    if must_be_called(layer):
        return layer
    lookup = StepProduct(layer.weight, layer.weight.dtype)
    lookup.forwards = partial(layer.weight.detach().index_select, 0)
    return lookup


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, dtype: torch.dtype, tapes: Tapes) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(matrix)
        ctx.tapes = tapes
        return matrix.detach().to(dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None, None]:
        # An earlier pass that asked for other gradients has left its tape unread.
        tape, (matrix,) = ctx.tapes.get(torch._C._current_graph_task_id()), ctx.saved_tensors
        ctx.tapes.clear()
        if not tape:
            return grad, None, None
        inputs, grads = (_joined(parts, matrix.dim() - 2) for parts in zip(*tape, strict=True))
        if inputs.is_floating_point():
            total = matrix_gradient(inputs, grads, matrix).to(matrix.dtype)
        else:
            total = torch.zeros_like(matrix).index_add_(0, inputs, grads)
        return total if grad is None else total + grad, None, None


def _joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    """With spare rows of zeros, which add nothing to a gradient."""
    shape = list(parts[0].shape)
    shape[dim] = spare_rows(sum(part.size(dim) for part in parts))
    return torch.cat([*parts, parts[0].new_zeros(shape)], dim)


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, product: StepProduct) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.product = product
        return product.forwards(x).detach()  # A view could not be changed in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, _ = saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = torch.matmul if x.is_floating_point() else nn.functional.embedding
            return *plain_gradients(plain, saved, grad), None
        if ctx.needs_input_grad[1]:
            ctx.product.tapes[torch._C._current_graph_task_id()].append((x.detach(), grad))
        return ctx.product.backwards(grad) if ctx.needs_input_grad[0] else None, None, None
