"""The scores of additive attention, for some (row, node) pairs."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from graphcap.ops.activations import tanh
from graphcap.ops.autograd import plain_gradients

_KEPT_PAIRS_PER_ROW, _CHUNK_PAIRS = 2048, 1 << 16


def pair_scores(keys: Tensor, queries: Tensor, w: Tensor, node: Tensor, row: Tensor) -> Tensor:
    """[pairs]: w · tanh(keys[node] + queries[row]), with one pair-sized tensor for the gradient.

    Over huge graphs, the backward pass computes even that again, so no step's stays in memory.
    """
    if len(node) > _KEPT_PAIRS_PER_ROW * len(queries) and torch.is_grad_enabled():
        parts = zip(node.split(_CHUNK_PAIRS), row.split(_CHUNK_PAIRS), strict=True)
        score = partial(checkpoint, _PairScores.apply, keys, queries, w, use_reentrant=False)
        return torch.cat([score(*part) for part in parts])
    return _PairScores.apply(keys, queries, w, node, row)


def _plain(keys: Tensor, queries: Tensor, w: Tensor, node: Tensor, row: Tensor) -> Tensor:
    return (keys[node] + queries[row]).tanh().to(w.dtype) @ w


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, keys: Tensor, queries: Tensor, w: Tensor, node: Tensor, row: Tensor
    ) -> Tensor:
        hidden = tanh(keys.index_select(0, node).add_(queries.index_select(0, row)), overwrite=True)
        ctx.save_for_backward(hidden, keys, queries, w, node, row)
        # Not in bf16, where a CPU would compile a kernel for each new number of pairs.
        return torch.mv(hidden.to(w.dtype), w).to(w.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, *inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return tuple(plain_gradients(_plain, inputs, grad))
        keys, queries, w, node, row = inputs
        w_grad, grad = torch.mv(hidden.to(w.dtype).T, grad), grad.to(hidden.dtype)
        pair_grad = torch.ops.aten.tanh_backward(grad[:, None].expand_as(hidden), hidden)

        def summed(owner: Tensor, size: int) -> Tensor:
            owner, order = owner.sort(stable=True)
            starts = torch.searchsorted(owner, torch.arange(size, device=owner.device))
            return F.embedding_bag(order, pair_grad, starts, mode="sum").mul_(w.to(grad.dtype))

        return summed(node, len(keys)), summed(row, len(queries)), w_grad, None, None
