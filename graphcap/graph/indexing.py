"""Index arithmetic over the graphs of a batch, without a loop over them."""

import torch
import torch.nn.functional as F
from torch import Tensor


def ranges(start: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """The concatenated ranges start[i] .. start[i] + count[i], as (i, value)."""
    owner = torch.repeat_interleave(count)
    first = count.cumsum(0) - count
    return owner, torch.arange(len(owner), device=owner.device) + (start - first)[owner]


def ordered_pairs(batch: Tensor, ptr: Tensor) -> Tensor:
    """[2, pairs]: every (i, j) with i != j in one graph, sorted."""
    pairs = torch.stack(ranges(ptr[batch], ptr.diff()[batch]))
    return pairs[:, pairs[0] != pairs[1]]


class Padding:
    """Moves a batch's nodes between [nodes, ...] and [graphs, width, ...], padded with zeros."""

    def __init__(self, batch: Tensor, ptr: Tensor, width: int | None = None) -> None:
        self.graphs, self.width = len(ptr) - 1, width or max(int(ptr.diff().max()), 1)
        self.column = torch.arange(len(batch), device=batch.device) - ptr[batch]
        self.cell = batch * self.width + self.column
        self.full = len(batch) == self.graphs * self.width

    @classmethod
    def for_products(cls, batch: Tensor, ptr: Tensor) -> "Padding":
        """In training, unequal graphs get one of a few widths: a CPU compiles a kernel for each."""
        padding = cls(batch, ptr)
        if padding.full or not (batch.is_cpu and torch.is_grad_enabled()):
            return padding
        return cls(batch, ptr, padding.width + -padding.width % 8)

    @classmethod
    def at(cls, line: Tensor, column: Tensor, lines: int, width: int) -> "Padding":
        """For items in any order, each with its own line and column of the table."""
        padding = cls.__new__(cls)
        padding.graphs, padding.width, padding.full = lines, width, False
        padding.column, padding.cell = column, line * width + column
        return padding

    def pad(self, x: Tensor) -> Tensor:
        if not self.full:
            x = x.new_zeros(self.graphs * self.width, *x.shape[1:]).index_copy_(0, self.cell, x)
        return x.unflatten(0, (self.graphs, self.width))

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1) if self.full else x.flatten(0, 1).index_select(0, self.cell)


class WeightedSum:
    """Σ weight × table[row] over the terms of each receiver, without a vector for each term.

    `receiver` and `row` are [terms].
    """

    def __init__(self, receiver: Tensor, row: Tensor, receivers: int) -> None:
        receiver, self.order = receiver.sort(stable=True)
        self.row = row[self.order]
        self.offsets = torch.searchsorted(receiver, torch.arange(receivers, device=row.device))

    def __call__(self, weight: Tensor, table: Tensor) -> Tensor:
        """[terms] and [rows, channels] to [receivers, channels]."""
        weight, table = weight.index_select(0, self.order), table.to(weight.dtype).contiguous()
        return F.embedding_bag(self.row, table, self.offsets, mode="sum", per_sample_weights=weight)


def place_in_run(group: Tensor) -> Tensor:
    """Each item's place among the items of its group, for sorted groups."""
    return torch.arange(len(group), device=group.device) - torch.searchsorted(group, group)


def rank_in_group(group: Tensor, score: Tensor) -> Tensor:
    """Each item's rank by falling score among the items of its group; the earlier wins a tie."""
    by_score = score.argsort(descending=True, stable=True)
    groups, by_group = group[by_score].sort(stable=True)
    return torch.empty_like(by_score).scatter_(0, by_score[by_group], place_in_run(groups))
