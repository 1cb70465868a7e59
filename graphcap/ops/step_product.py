"""A matrix that a time loop multiplies by, or looks words up in, at every step."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from graphcap.ops.products import matrix_gradient, multiplier, product_dtype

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


class StepLookup(StepProduct):
    """`lookup(words)` is `table[words]`: the product with their one-hot rows."""

    def __init__(self, table: Tensor) -> None:
        super().__init__(table, table.dtype)
        self.forwards = partial(table.detach().index_select, 0)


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
        (matrix,), steps = ctx.saved_tensors, zip(*ctx.tape, strict=True)
        inputs, gradients = (torch.cat(parts, matrix.dim() - 2) for parts in steps)
        ctx.tape.clear()
        if not inputs.is_floating_point():
            return torch.zeros_like(matrix).index_add_(0, inputs, gradients), None, None
        return matrix_gradient(inputs, gradients, matrix).to(matrix.dtype), None, None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, product: StepProduct) -> Tensor:
        ctx.save_for_backward(x)
        ctx.product = product
        return product.forwards(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None]:
        ctx.product.tape.append((ctx.saved_tensors[0].detach(), gradient))
        return ctx.product.backwards(gradient) if ctx.needs_input_grad[0] else None, None, None
