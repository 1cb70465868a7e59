"""A matrix that a time loop multiplies by, or looks words up in, at every step."""

from typing import Any

import torch
from torch import Tensor

from graphcap.products import matrix_gradient, product, product_dtype

Tape = list[tuple[Tensor, Tensor]]


class StepProduct:
    """`product(x)` is `x @ matrix`, for a matrix of shape [..., in, out].

    Autograd would compute and add up a thin product per step for the matrix's gradient. Here the
    steps only note their inputs and gradients, and one wide product follows the last of them. It
    is returned through autograd, so hooks such as DDP's see it.
    """

    def __init__(self, matrix: Tensor, dtype: torch.dtype | None = None) -> None:
        self.tape: Tape = []
        self.dtype = dtype or product_dtype(matrix)
        self.matrix = _Collect.apply(matrix, self.dtype, self.tape)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype) if x.is_floating_point() else x
        if not self.matrix.requires_grad:
            return _apply(x, self.matrix)
        return _Step.apply(x, self.matrix, self.tape)


class StepLookup(StepProduct):
    """`lookup(words)` is `table[words]`: the product with their one-hot rows."""

    def __init__(self, table: Tensor) -> None:
        super().__init__(table, table.dtype)


def _apply(x: Tensor, matrix: Tensor) -> Tensor:
    return product(x, matrix) if x.is_floating_point() else matrix.index_select(0, x)


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, dtype: torch.dtype, tape: Tape) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(matrix)
        ctx.tape = tape
        return matrix.detach().to(dtype)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None, None]:
        if not ctx.tape:
            return None, None, None
        (matrix,), rows = ctx.saved_tensors, ctx.saved_tensors[0].dim() - 2
        inputs, gradients = (torch.cat(parts, rows) for parts in zip(*ctx.tape, strict=True))
        ctx.tape.clear()
        if not inputs.is_floating_point():
            return torch.zeros_like(matrix).index_add_(0, inputs, gradients), None, None
        return matrix_gradient(inputs, gradients, matrix).to(matrix.dtype), None, None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, tape: Tape) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.tape = tape
        return _apply(x, matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None]:
        x, matrix = ctx.saved_tensors
        ctx.tape.append((x.detach(), gradient))
        return product(gradient, matrix.mT) if ctx.needs_input_grad[0] else None, None, None
