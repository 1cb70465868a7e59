"""Yao et al.'s encoder (section 3.3), https://arxiv.org/abs/1809.07041."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.graph.indexing import Padding
from graphcap.products import Linear

DIRECTIONS = 3  # Along an edge, against it, and the self-loop.
_DENSE_CELLS_PER_MESSAGE = 200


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
        self.label = torch.cat(
            [graph.edge_type, graph.edge_type, torch.full_like(node, loop_label)]
        )
        self.nodes, self.padding = len(node), Padding(graph.batch, graph.ptr)
        cells = self.padding.graphs * self.padding.width**2 * DIRECTIONS
        self.dense = cells <= _DENSE_CELLS_PER_MESSAGE * len(self.label)

    def sum_nodes(self, gate: Tensor, transformed: Tensor) -> Tensor:
        """Σ gate × transformed[source] for each receiver; [nodes, DIRECTIONS, channels] in."""
        if not self.dense:
            return self._sum_sparse(gate, transformed.flatten(0, 1), self.source)
        # Gates are scalars, so one matrix product per graph sums all its messages.
        padding, columns = self.padding, self.padding.width * DIRECTIONS
        column = padding.column[self.source // DIRECTIONS] * DIRECTIONS + self.source % DIRECTIONS
        gates = gate.new_zeros(padding.graphs * padding.width * columns)
        gates = gates.index_add(0, padding.cell[self.receiver] * columns + column, gate)
        gates = gates.view(padding.graphs, padding.width, columns)
        return padding.unpad(gates @ padding.pad(transformed).flatten(1, 2))

    def sum_labels(self, gate: Tensor, table: Tensor) -> Tensor:
        """Σ gate × table[label] for each receiver."""
        if self.nodes * len(table) > _DENSE_CELLS_PER_MESSAGE * len(gate):
            return self._sum_sparse(gate, table, self.label)
        sums = gate.new_zeros(self.nodes * len(table))
        sums = sums.index_add(0, self.receiver * len(table) + self.label, gate)
        return sums.view(self.nodes, len(table)) @ table

    def _sum_sparse(self, gate: Tensor, table: Tensor, rows: Tensor) -> Tensor:
        receivers, order = self.receiver.sort(stable=True)
        starts = torch.searchsorted(receivers, torch.arange(self.nodes, device=rows.device))
        return F.embedding_bag(
            rows[order], table.to(gate.dtype), starts, mode="sum", per_sample_weights=gate[order]
        )


class GatedConvolution(nn.Module):
    """The sum inside equation 4."""

    def __init__(self, channels: int, labels: int) -> None:
        super().__init__()
        self.transform = Linear(channels, DIRECTIONS * channels, bias=False)
        self.gate = Linear(channels, DIRECTIONS, bias=False)
        self.label_bias = nn.Parameter(torch.zeros(labels, channels))
        # A node has many neighbours and one self-loop, so the edges' gates start almost closed.
        self.label_gate = nn.Parameter(torch.tensor([-2.0] * (labels - 1) + [0.0]))

    def forward(self, x: Tensor, messages: Messages) -> Tensor:
        logits = self.gate(x).flatten().to(self.label_gate.dtype).index_select(0, messages.source)
        gate = (logits + self.label_gate.index_select(0, messages.label)).sigmoid()
        transformed = self.transform(x).unflatten(1, (DIRECTIONS, -1))
        return messages.sum_nodes(gate, transformed) + messages.sum_labels(gate, self.label_bias)


class GatedGCN(nn.Module):
    """A directional graph convolution with edge labels and gates (equation 4).

        v'_i = ReLU(Σ_j g_ij (W_dir(i,j) v_j + b_lab(i,j))),   g_ij = σ(W̃_dir(i,j) v_j + b̃_lab(i,j))

    The self-loop has a label of its own. Beyond the paper, `residual` adds v_i to the result, and
    `norm` normalises it, since the sum grows with the number of neighbours.
    """

    mixed_precision = True

    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        layers: int = 1,
        dropout: float = 0.0,
        residual: bool = True,
        norm: bool = True,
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

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        messages = Messages(graph, self.loop_label)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            update = self.dropout(layer(x, messages).relu())
            x = norm(x + update if self.residual else update)
        return x
