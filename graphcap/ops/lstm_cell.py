"""An LSTM's update from its gates, as one step of autograd."""

from typing import Any

import torch
from torch import Tensor

from graphcap.ops.activations import tanh
from graphcap.ops.autograd import plain_gradients


def lstm_update(product: Tensor, term: Tensor | float, cell: Tensor) -> tuple[Tensor, Tensor]:
    """(hidden, cell) from the gates `product + term`, of shape [rows, 4 × width].

    c' = σ(f) c + σ(i) tanh(g),   h = σ(o) tanh(c'),   for gates in the order i, f, g, o
    """
    term = term if isinstance(term, Tensor) else cell.new_full((), term)
    return _Update.apply(product, term, cell)


def _plain(product: Tensor, term: Tensor, cell: Tensor) -> Tensor:
    i, f, g, o = (product + term).to(cell.dtype).chunk(4, dim=1)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return torch.stack([o.sigmoid() * cell.tanh(), cell])


class _Update(torch.autograd.Function):
    """tanh(g) is 2 σ(2g) - 1, so one sigmoid serves all four gates."""

    @staticmethod
    def forward(ctx: Any, product: Tensor, term: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = (product + term).to(cell.dtype)
        i, f, g, o = gates.chunk(4, dim=1)
        g.mul_(2)
        gates.sigmoid_()
        candidate = g.mul(2).sub_(1)
        new_cell = (f * cell).addcmul_(i, candidate)
        squashed = tanh(new_cell)
        ctx.save_for_backward(gates, candidate, squashed, product, term, cell)
        return o * squashed, new_cell

    @staticmethod
    def backward(ctx: Any, of_hidden: Tensor, of_cell: Tensor) -> tuple[Tensor | None, ...]:
        gates, candidate, squashed, *inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return tuple(plain_gradients(_plain, inputs, torch.stack([of_hidden, of_cell])))
        (i, f, _, o), result = gates.chunk(4, dim=1), torch.empty_like(gates)
        of_cell = torch.ops.aten.tanh_backward(of_hidden * o, squashed).add_(of_cell)
        of_i, of_f, of_g, of_o = result.chunk(4, dim=1)
        torch.mul(of_cell, candidate, out=of_i)
        torch.mul(of_cell, inputs[-1], out=of_f)
        torch.mul(of_cell, i, out=of_g).mul_(4)
        torch.mul(of_hidden, squashed, out=of_o)
        torch.ops.aten.sigmoid_backward(result, gates, grad_input=result)
        return result, result if ctx.needs_input_grad[1] else None, of_cell.mul_(f)
