"""All pairs of nodes within the graphs of a batch, in blocks of a bounded size."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphcap.graph.indexing import Padding, ranges

_CELLS_PER_PAIR = 8  # Padding holds a few scores, and a real pair a network's activations too.


class Block(NamedTuple):
    """Neighbouring small graphs, or some rows of a large one."""

    graphs: slice
    rows: slice
    """The nodes i."""
    columns: slice
    """The nodes j: all those of the graphs."""


def plan_blocks(sizes: Sequence[int], most_pairs: int) -> Iterator[Block]:
    """Blocks whose rows are, in order, all nodes of graphs with these `sizes`."""
    ptr = list(accumulate(sizes, initial=0))
    first = 0
    while first < len(sizes):
        last, width, pairs = first + 1, sizes[first], sizes[first] ** 2
        while last < len(sizes):
            wider, more = max(width, sizes[last]), pairs + sizes[last] ** 2
            if max(more, (last + 1 - first) * wider**2 // _CELLS_PER_PAIR) > most_pairs:
                break
            last, width, pairs = last + 1, wider, more
        start, end = ptr[first], ptr[last]
        step = max(most_pairs // width if pairs > most_pairs else end - start, 1)
        for row in range(start, max(end, start + 1), step):
            yield Block(slice(first, last), slice(row, min(row + step, end)), slice(start, end))
        first = last


class Pairs:
    """A block's pairs (i, j), loops too. `i` counts from its first row, `j` from its first column.

    `rows` and `columns` pad those nodes by graph, and `by_row` pads the pairs to [rows, width].
    """

    def __init__(self, graph: Batch, block: Block) -> None:
        graphs, rows, columns = block
        ptr, owner = graph.ptr[graphs.start : graphs.stop + 1], graph.batch[rows] - graphs.start
        self.rows = Padding(owner, ptr.clamp(rows.start, rows.stop) - rows.start)
        self.columns = Padding(graph.batch[columns] - graphs.start, ptr - columns.start)
        counts = ptr.diff()[owner]
        self.i, self.j = ranges(ptr[owner] - columns.start, counts)
        self._first = F.pad(counts.cumsum(0), (1, 0))
        self.by_row = Padding(self.i, self._first, self.columns.width)
        self.mask = torch.arange(self.columns.width, device=ptr.device) < counts[:, None]
        """[rows, width]: which cells are pairs."""

    def place(self, i: Tensor, j: Tensor) -> Tensor:
        """Where these pairs stand among the block's."""
        return self._first[i] + self.columns.column[j]
