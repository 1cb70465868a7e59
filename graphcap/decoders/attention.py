"""Additive attention over the nodes of each caption's graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.interface import Memory
from graphcap.graph.indexing import Padding, ranges
from graphcap.ops.autograd import must_be_called
from graphcap.ops.pair_scores import pair_scores
from graphcap.ops.products import Linear
from graphcap.ops.step_product import StepProduct, step_linear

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

    def forward(self, keys: Tensor, queries: Tensor, node: Tensor, row: Tensor) -> Tensor:
        """[pairs]: a_i for each given pair of a node's key and a row's query."""
        if must_be_called(self.score):
            return self.score((keys[node] + queries[row]).tanh()).flatten()
        return pair_scores(keys, queries, self.score.weight.flatten(), node, row)


class Reader:
    """An `Attention` bound to one memory, whose keys are computed once for all its captions.

    The costly tanh runs over real (row, node) pairs only, however unequal the graphs are.
    """

    def __init__(self, attention: Attention, memory: Memory) -> None:
        self.ptr, self.padding = memory.ptr, Padding.for_products(memory.batch, memory.ptr)
        self.attention, self.keys = attention, attention.key(memory.x)
        self.query, _ = step_linear(attention.query)
        self.x = memory.x.to(self.keys.dtype)
        # Without gradients, a CPU sums unequal graphs faster than it multiplies their padding.
        sums = self.x.is_cpu and not (torch.is_grad_enabled() or self.padding.full)
        self.values = None if sums else StepProduct(self.padding.pad(self.x))

    def assign_rows(self, graph: Tensor, slot: Tensor, slots: int) -> None:
        """Says which graph each row reads, and its place among that graph's at most `slots`."""
        counts = self.ptr.diff()[graph]
        self.pair_row, self.pair_node = ranges(self.ptr[graph], counts)
        self.first_pair = F.pad(counts.cumsum(0), (1, 0))
        self.pairs_before = self.first_pair.tolist()
        self.slots, self.line = slots, graph * slots + slot
        self.pair_cell = (
            self.line[self.pair_row] * self.padding.width + self.padding.column[self.pair_node]
        )

    def __call__(self, hidden: Tensor) -> Tensor:
        """[rows, channels] contexts for the first `len(hidden)` rows."""
        pairs = self.pairs_before[len(hidden)]
        node, row = self.pair_node[:pairs], self.pair_row[:pairs]
        scores = self.attention(self.keys, self.query(hidden), node, row)
        shape = (self.padding.graphs, self.slots, self.padding.width)
        table = (
            scores.new_full(shape, _NEVER).flatten().index_copy_(0, self.pair_cell[:pairs], scores)
        )
        self.weights = table.view(shape).softmax(-1)
        if self.values is None:
            weights = self.weights.flatten()[self.pair_cell[:pairs]].to(self.x.dtype)
            starts = self.first_pair[: len(hidden)]
            return F.embedding_bag(node, self.x, starts, mode="sum", per_sample_weights=weights)
        return self.values(self.weights).flatten(0, 1).index_select(0, self.line[: len(hidden)])
