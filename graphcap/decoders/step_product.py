"""A matrix that a time loop multiplies by at every step."""

from typing import Any

import torch
from torch import Tensor

from graphcap.devices import product_dtype

Tape = list[tuple[Tensor, Tensor]]


class StepProduct:
    """`product(x)` is `x @ matrix`, for a matrix of shape [..., in, out].

    Autograd would compute and add up a thin product per step for the matrix's gradient. Here the
    steps only note their inputs and gradients, and one wide product follows the last of them. It
    is returned through autograd, so hooks such as DDP's see it.
    """

    def __init__(self, matrix: Tensor) -> None:
        self.tape: Tape = []
        self.dtype = product_dtype(matrix)
        self.matrix = _Collect.apply(matrix, self.dtype, self.tape)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.matrix.requires_grad:
            return x.to(self.dtype) @ self.matrix
        return _Step.apply(x.to(self.dtype), self.matrix, self.tape)


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, dtype: torch.dtype, tape: Tape) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.tape, ctx.dtype, ctx.transposed = tape, matrix.dtype, matrix.stride(-1) != 1
        return matrix.detach().to(dtype)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None, None]:
        if not ctx.tape:
            return None, None, None
        inputs, gradients = (torch.cat(parts, dim=-2) for parts in zip(*ctx.tape, strict=True))
        ctx.tape.clear()
        # In the matrix's own memory layout, which saves autograd a copy.
        gradient = (gradients.mT @ inputs).mT if ctx.transposed else inputs.mT @ gradients
        return gradient.to(ctx.dtype), None, None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, tape: Tape) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.tape = tape
        return x @ matrix

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None]:
        x, matrix = ctx.saved_tensors
        ctx.tape.append((x.detach(), gradient))
        return gradient @ matrix.mT if ctx.needs_input_grad[0] else None, None, None
