"""Yao et al.'s encoder."""

from functools import cached_property

import torch
import torch.nn.functional as F
from pydantic import validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.encoders.edge_labels import EdgeLabels, edge_labels
from graphcap.encoders.options import Depth, DropoutRate, Flag, Residual
from graphcap.graph.chunks import map_chunks
from graphcap.graph.indexing import Padding, WeightedSum
from graphcap.ops.products import Linear, rounded_product

DIRECTIONS = 3  # Along an edge, against it, and the self-loop.
# For gradients, a table of gates beats a sparse sum even when nearly empty. Without them, or when
# it is large, it must be well filled.
_CELLS_PER_MESSAGE, _FILLED_CELLS_PER_MESSAGE, _LARGE_TABLE = 200, 8, 1 << 23
_HUGE_GRAPH = 1 << 13  # Nodes. Only the edge-as-node view gets there.


class Messages:
    """Every term of equation 4's sums, for a batch: two for each edge, and one for each node.

    `source` is a row of the [nodes × DIRECTIONS] transformed nodes.
    """

    def __init__(self, graph: Batch, loop_label: int) -> None:
        subject, target = graph.edge_index
        node = torch.arange(len(graph.batch), device=subject.device)
        self.receiver = torch.cat([subject, target, node])
        self.source = torch.cat(
            [target * DIRECTIONS, subject * DIRECTIONS + 1, node * DIRECTIONS + 2]
        )
        self.text, label = edge_labels(graph), graph.edge_type
        if self.text is not None:
            label, loop_label = self.text.row, len(self.text.vectors)
        self.label = torch.cat([label, label, torch.full_like(node, loop_label)])
        self.nodes, self.padding = len(node), Padding.for_products(graph.batch, graph.ptr)

    def sum_nodes(self, gate: Tensor, transformed: Tensor) -> Tensor:
        """Σ gate × transformed[source] for each receiver; [nodes, DIRECTIONS, channels] in."""
        padding, columns = self.padding, self.padding.width * DIRECTIONS
        if not self._suits_table(padding.graphs * padding.width * columns):
            return self._by_source(gate, transformed.flatten(0, 1))
        # Gates are scalars, so one matrix product per graph sums all its messages.
        column = padding.column[self.source // DIRECTIONS] * DIRECTIONS + self.source % DIRECTIONS
        gates = gate.new_zeros(padding.graphs * padding.width * columns)
        gates = gates.index_add(0, padding.cell[self.receiver] * columns + column, gate)
        gates = gates.view(padding.graphs, padding.width, columns)
        return padding.unpad(gates @ padding.pad(transformed).flatten(1, 2))

    def sum_labels(self, gate: Tensor, table: Tensor) -> Tensor:
        """Σ gate × table[label] for each receiver."""
        if not self._suits_table(self.nodes * len(table)):
            return self._by_label(gate, table)
        sums = gate.new_zeros(self.nodes * len(table))
        sums = sums.index_add(0, self.receiver * len(table) + self.label, gate)
        return rounded_product(sums.view(self.nodes, len(table)), table)

    def _suits_table(self, cells: int) -> bool:
        may_be_empty = cells < _LARGE_TABLE and (torch.is_grad_enabled() or not self.label.is_cpu)
        most = _CELLS_PER_MESSAGE if may_be_empty else _FILLED_CELLS_PER_MESSAGE
        return cells <= most * len(self.label)

    @cached_property
    def _by_source(self) -> WeightedSum:
        return WeightedSum(self.receiver, self.source, self.nodes)

    @cached_property
    def _by_label(self) -> WeightedSum:
        return WeightedSum(self.receiver, self.label, self.nodes)


class GatedConvolution(nn.Module):
    """The sum inside equation 4 of Yao et al., https://arxiv.org/abs/1809.07041.

        out_i = Σ_j g_ij (W_dir(i,j) v_j + b_lab(i,j)),   g_ij = σ(W̃_dir(i,j) v_j + b̃_lab(i,j))

    Args:
        channels: The width of a node.
        labels: The number of edge labels, of which the last is the self-loop's.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    def __init__(self, channels: int, labels: int) -> None:
        super().__init__()
        self.transform = Linear(channels, DIRECTIONS * channels, bias=False)
        self.gate = Linear(channels, DIRECTIONS, bias=False)
        self.label_bias = nn.Parameter(torch.zeros(labels, channels))
        # A node has many neighbours and one self-loop, so the edges' gates start almost closed.
        self.label_gate = nn.Parameter(torch.tensor([-2.0] * (labels - 1) + [0.0]))

    def forward(self, x: Tensor, messages: Messages) -> Tensor:
        label_bias, label_gate = self._label_terms(messages.text)
        logits = self.gate(x).flatten().to(label_gate.dtype).index_select(0, messages.source)
        gate = (logits + label_gate.index_select(0, messages.label)).sigmoid()
        if messages.padding.width > _HUGE_GRAPH:
            summed = self._sum_in_chunks(x, gate, messages)
        else:
            summed = messages.sum_nodes(gate, self.transform(x).unflatten(1, (DIRECTIONS, -1)))
        return summed + messages.sum_labels(gate, label_bias)

    def _label_terms(self, text: EdgeLabels | None) -> tuple[Tensor, Tensor]:
        """b and b̃, for each type or for each of the batch's labels, and last for the self-loop."""
        if text is None:
            return self.label_bias, self.label_gate
        types = F.pad(text.edge_type, (0, 1), value=len(self.label_gate) - 1)
        vectors = F.pad(text.vectors, (0, 0, 0, 1))
        return self.label_bias[types] + vectors[:, 1:], self.label_gate[types] + vectors[:, 0]

    def _sum_in_chunks(self, x: Tensor, gate: Tensor, messages: Messages) -> Tensor:
        """Some channels at a time, so that [nodes, DIRECTIONS, channels] is never whole."""

        def channels(weight: Tensor) -> Tensor:
            transformed = (x @ weight.flatten(0, 1).T).unflatten(1, (DIRECTIONS, -1))
            return messages.sum_nodes(gate, transformed).T

        weights = self.transform.weight.unflatten(0, (DIRECTIONS, -1)).chunk(8, dim=1)
        return map_chunks(channels, weights, keep=0).T.contiguous()


class GatedGCN(nn.Module):
    """A directional graph convolution with edge labels and gates.

    Equation 4 of Yao et al., https://arxiv.org/abs/1809.07041:

        v'_i = ReLU(Σ_j g_ij (W_dir(i,j) v_j + b_lab(i,j))),   g_ij = σ(W̃_dir(i,j) v_j + b̃_lab(i,j))

    Args:
        channels: The width of a node.
        num_edge_types: The number of edge labels. The self-loop gets one more.
        layers: The number of layers.
        dropout: The rate of dropout on each update of a node.
        residual: Adds v_i to the result, which the paper does not. With "inside", it is added
            before the ReLU, as in the authors' later code, X-modaler.
        norm: Normalises the result, since the sum grows with the number of neighbours. The paper
            does not.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    mixed_precision = takes_empty_graphs = True

    @validate_call
    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        *,
        layers: Depth = 1,
        dropout: DropoutRate = 0.0,
        residual: Residual = True,
        norm: Flag = True,
    ) -> None:
        super().__init__()
        self.loop_label, self.residual = num_edge_types, residual
        self.layers = nn.ModuleList(
            GatedConvolution(channels, num_edge_types + 1) for _ in range(layers)
        )
        self.norms = nn.ModuleList(
            nn.LayerNorm(channels) if norm else nn.Identity() for _ in range(layers)
        )
        self.dropout = nn.Dropout(dropout)
        self.channels = channels

    def expect_edge_labels(self) -> int:
        return 1 + self.channels if self.layers else 0

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        messages = Messages(graph, self.loop_label)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            summed = layer(x, messages)
            update = self.dropout((summed + x if self.residual == "inside" else summed).relu())
            x = norm(x + update if self.residual is True else update)
        return x
