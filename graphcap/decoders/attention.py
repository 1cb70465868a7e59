"""Additive attention over the nodes of each caption's graph."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.interface import Memory
from graphcap.graph.indexing import Padding, ranges
from graphcap.ops.products import Linear
from graphcap.ops.step_product import StepProduct

_NEVER = -1e30


class Attention(nn.Module):
    """Yao et al.'s equation 6, which is also Xu et al.'s soft attention.

    a_i = w · tanh(W_f v_i + W_h h),   context = Σ_i softmax(a)_i v_i
    """

    def __init__(self, channels: int, hidden: int, width: int) -> None:
        super().__init__()
        self.key = Linear(channels, width)
        self.query = Linear(hidden, width, bias=False)
        self.score = Linear(width, 1, bias=False)


class Reader:
    """An `Attention` bound to one memory, whose keys are computed once for all its captions.

    The costly tanh runs over real (row, node) pairs only, however unequal the graphs are.
    """

    def __init__(self, attention: Attention, memory: Memory) -> None:
        self.ptr, self.padding = memory.ptr, Padding(memory.batch, memory.ptr)
        self.keys = attention.key(memory.x)
        self.score = attention.score.weight.flatten()
        self.query = StepProduct(attention.query.weight.T)
        self.values = StepProduct(self.padding.pad(memory.x.to(self.keys.dtype)))

    def aim(self, graph: Tensor, slot: Tensor, slots: int) -> None:
        """Says which graph each row reads, and its place among that graph's at most `slots`."""
        counts = self.ptr.diff()[graph]
        self.pair_row, self.pair_node = ranges(self.ptr[graph], counts)
        self.pairs_before = F.pad(counts.cumsum(0), (1, 0)).tolist()
        self.slots, self.line = slots, graph * slots + slot
        self.pair_cell = (
            self.line[self.pair_row] * self.padding.width + self.padding.column[self.pair_node]
        )

    def __call__(self, hidden: Tensor) -> Tensor:
        """[rows, channels] contexts for the first `len(hidden)` rows."""
        pairs = self.pairs_before[len(hidden)]
        scores = _PairScores.apply(
            self.keys, self.query(hidden), self.score, self.pair_node[:pairs], self.pair_row[:pairs]
        )
        shape = (self.padding.graphs, self.slots, self.padding.width)
        table = (
            scores.new_full(shape, _NEVER).flatten().index_copy_(0, self.pair_cell[:pairs], scores)
        )
        self.weights = table.view(shape).softmax(-1)
        return self.values(self.weights).flatten(0, 1).index_select(0, self.line[: len(hidden)])


class _PairScores(torch.autograd.Function):
    """w · tanh(keys[node] + queries[row]), whose backward pass makes one pair-sized tensor."""

    @staticmethod
    def forward(
        ctx: Any, keys: Tensor, queries: Tensor, w: Tensor, node: Tensor, row: Tensor
    ) -> Tensor:
        hidden = keys.index_select(0, node).add_(queries.index_select(0, row)).tanh_()
        ctx.save_for_backward(hidden, w, node, row)
        ctx.sizes = len(keys), len(queries)
        return (hidden @ w.to(hidden.dtype)).to(w.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        hidden, w, node, row = ctx.saved_tensors
        gradient = gradient.to(hidden.dtype)
        slope = torch.ops.aten.tanh_backward(gradient[:, None].expand_as(hidden), hidden)

        def summed(owner: Tensor, size: int) -> Tensor:
            owner, order = owner.sort(stable=True)
            starts = torch.searchsorted(owner, torch.arange(size, device=owner.device))
            return F.embedding_bag(order, slope, starts, mode="sum").mul_(w.to(slope.dtype))

        keys, queries = map(summed, (node, row), ctx.sizes)
        return keys, queries, (gradient[None] @ hidden)[0].to(w.dtype), None, None
