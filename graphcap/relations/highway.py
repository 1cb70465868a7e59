"""MotifNet's highway LSTMs, which read a graph's objects as a sequence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.graph.indexing import place_in_run
from graphcap.ops.products import Linear

State = tuple[Tensor, Tensor, Tensor]
"""[graphs, hidden] each: the hidden state, the cell, and one dropout mask for the sequence."""


class Steps:
    """Packs a batch's nodes step by step, so that no graph is padded to the longest.

    Step t holds node t of each graph that has one, in the order `longest_first`.
    """

    def __init__(self, batch: Tensor, ptr: Tensor) -> None:
        lengths, step = ptr.diff(), place_in_run(batch)
        self.longest_first = lengths.argsort(descending=True, stable=True)
        row, counts = self.longest_first.argsort()[batch], step.bincount()
        first = counts.cumsum(0) - counts
        self.sizes: list[int] = counts.tolist()
        """How many graphs take each step."""
        self.unpack = first[step] + row
        """[nodes] indices, as are `pack` and `mirror`, which reverses each graph while packed."""
        self.pack = self.unpack.argsort()
        self.mirror = (first[lengths[batch] - 1 - step] + row)[self.pack]


class HighwayCell(nn.Module):
    """h = r · LSTM(x, h, c) + (1 - r) · W x, where the gate r reads x and the previous h."""

    def __init__(self, inputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.hidden, self.dropout = hidden, dropout
        self.from_input = Linear(inputs, 6 * hidden)
        self.from_state = Linear(hidden, 5 * hidden, bias=False)
        with torch.no_grad():
            for block in (
                *self.from_input.weight.split(hidden),
                *self.from_state.weight.split(hidden),
            ):
                nn.init.orthogonal_(block)
            self.from_input.bias.zero_()[hidden : 2 * hidden] = 1  # The forget gate.

    def begin(self, steps: Steps) -> State:
        zeros = self.from_state.weight.new_zeros(len(steps.longest_first), self.hidden)
        return zeros, zeros, F.dropout(zeros + 1, self.dropout, self.training)[steps.longest_first]

    def forward(self, projected: Tensor, state: State) -> State:
        """One step of the first `len(projected)` graphs. `projected` is `from_input(x)`."""
        rows = len(projected)
        hidden, cell, mask = state if rows == len(state[0]) else (part[:rows] for part in state)
        gates, bypass = projected.to(cell.dtype).split(5 * self.hidden, dim=1)
        gates, candidate = (gates + self.from_state(hidden)).split(4 * self.hidden, dim=1)
        input_gate, forget_gate, output_gate, highway = gates.sigmoid().chunk(4, dim=1)
        cell = forget_gate * cell + input_gate * candidate.tanh()
        return torch.lerp(bypass, output_gate * cell.tanh(), highway) * mask, cell, mask


class AlternatingLSTM(nn.Module):
    """Highway layers that run forwards and backwards in turn."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [inputs] + [hidden] * (layers - 1)
        self.cells = nn.ModuleList(HighwayCell(width, hidden, dropout) for width in widths)

    def forward(self, x: Tensor, steps: Steps) -> Tensor:
        """[nodes, inputs] in reading order, to [nodes, hidden]."""
        x = x.index_select(0, steps.pack)
        for depth, layer in enumerate(self.cells):
            assert isinstance(layer, HighwayCell)
            x = x.index_select(0, steps.mirror) if depth % 2 else x
            state, outputs = layer.begin(steps), []
            for projected in layer.from_input(x).split(steps.sizes):
                state = layer(projected, state)
                outputs.append(state[0])
            x = torch.cat(outputs)
            x = x.index_select(0, steps.mirror) if depth % 2 else x
        return x.index_select(0, steps.unpack)
