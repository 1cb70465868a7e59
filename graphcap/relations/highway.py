"""MotifNet's highway LSTMs, which read a graph's objects as a sequence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.graph.indexing import Padding
from graphcap.products import Linear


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

    def begin(self, graphs: int) -> tuple[Tensor, Tensor, Tensor]:
        """The first hidden and cell states, and one dropout mask for the whole sequence."""
        zeros = self.from_state.weight.new_zeros(graphs, self.hidden)
        return zeros, zeros, F.dropout(zeros + 1, self.dropout, self.training)

    def forward(
        self, projected: Tensor, hidden: Tensor, cell: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`projected` is `from_input(x)`, which needs no time loop."""
        gates, bypass = projected.to(cell.dtype).split(5 * self.hidden, dim=1)
        gates, candidate = (gates + self.from_state(hidden)).split(4 * self.hidden, dim=1)
        let_in, keep, let_out, highway = gates.sigmoid().chunk(4, dim=1)
        cell = keep * cell + let_in * candidate.tanh()
        return torch.lerp(bypass, let_out * cell.tanh(), highway) * mask, cell


class AlternatingLSTM(nn.Module):
    """Highway layers that run forwards and backwards in turn."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [inputs] + [hidden] * (layers - 1)
        self.cells = nn.ModuleList(HighwayCell(width, hidden, dropout) for width in widths)

    def forward(self, x: Tensor, padding: Padding, mirror: Tensor) -> Tensor:
        """[nodes, inputs] in reading order; `mirror` reverses each graph's nodes."""
        for depth, layer in enumerate(self.cells):
            assert isinstance(layer, HighwayCell)
            x = x[mirror] if depth % 2 else x
            hidden, cell, mask = layer.begin(padding.graphs)
            outputs = []
            for projected in padding.pad(layer.from_input(x)).unbind(1):
                hidden, cell = layer(projected, hidden, cell, mask)
                outputs.append(hidden)
            x = padding.unpad(torch.stack(outputs, dim=1))
            x = x[mirror] if depth % 2 else x
        return x
