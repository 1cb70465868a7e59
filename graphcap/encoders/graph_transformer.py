"""A Transformer over a graph's nodes that attends with edge labels and relative geometry."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.errors import GraphcapError
from graphcap.graph.geometry import PAIR_FEATURES, pair_features
from graphcap.graph.indexing import Padding, ranges
from graphcap.products import Linear


class Pairs:
    """Every (i, j) within a graph, loops too, and its cell in a [graphs, width, width] table."""

    def __init__(self, graph: Batch) -> None:
        self.padding, counts = Padding(graph.batch, graph.ptr), graph.ptr.diff()[graph.batch]
        self.i, self.j = ranges(graph.ptr[graph.batch], counts)
        self.cell = self.padding.cell[self.i] * self.padding.width + self.padding.column[self.j]
        self._first = counts.cumsum(0) - counts

    def place(self, i: Tensor, j: Tensor) -> Tensor:
        return self._first[i] + self.padding.column[j]


class PairAttention(nn.Module):
    """α_ij = softmax_j(q_i · k_j / √d + w · e_ij),   out_i = W Σ_j α_ij [v_j, e_ij],   per head."""

    def __init__(self, channels: int, heads: int, pair_channels: int) -> None:
        super().__init__()
        self.heads, self.project = heads, Linear(channels, 3 * channels)
        self.pair_bias = Linear(pair_channels, heads, bias=False)
        self.output = Linear(channels + heads * pair_channels, channels)

    def forward(self, x: Tensor, pair: Tensor, pairs: Pairs) -> Tensor:
        padding = pairs.padding
        q, k, v = (
            padding.pad(self.project(x)).unflatten(2, (3, self.heads, -1)).permute(2, 3, 0, 1, 4)
        )
        scores = (q @ k.mT / q.size(-1) ** 0.5).to(x.dtype)
        bias = scores.new_full((self.heads, scores[0].numel()), -1e30)
        bias = bias.index_copy_(1, pairs.cell, self.pair_bias(pair).T.to(x.dtype))
        weights = (scores + bias.view_as(scores)).softmax(-1)

        nodes = padding.unpad((weights @ v).permute(1, 2, 0, 3)).flatten(1)
        weighted = weights.flatten(1).index_select(1, pairs.cell).T[..., None] * pair[:, None]
        edges = x.new_zeros(len(x), *weighted.shape[1:]).index_add_(0, pairs.i, weighted)
        return self.output(torch.cat([nodes, edges.flatten(1)], dim=1))


class GraphTransformer(nn.Module):
    """Every node attends to all nodes of its graph, through an embedding of each pair.

        e_ij = ReLU(MLP(geometry of j relative to i) + Σ label(i → j) + Σ label'(j → i))

    Edges do not limit who attends to whom, so without any it still sees the layout.
    """

    mixed_precision = True

    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        layers: int = 2,
        heads: int = 4,
        pair_channels: int = 32,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if channels % heads:
            raise GraphcapError(f"encoder.heads = {heads} must divide the {channels} channels.")
        self.num_edge_types = num_edge_types
        self.edge_labels = nn.Embedding(2 * num_edge_types, pair_channels)
        self.geometry = nn.Sequential(
            Linear(PAIR_FEATURES, 64), nn.ReLU(), Linear(64, pair_channels)
        )
        self.attentions = nn.ModuleList(
            PairAttention(channels, heads, pair_channels) for _ in range(layers)
        )
        self.networks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(channels),
                Linear(channels, 2 * channels),
                nn.ReLU(),
                Linear(2 * channels, channels),
            )
            for _ in range(layers)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(layers + 1))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        pairs, (subject, target) = Pairs(graph), graph.edge_index
        x = x.to(self.edge_labels.weight.dtype)
        places = torch.cat([pairs.place(subject, target), pairs.place(target, subject)])
        labels = self.edge_labels(
            torch.cat([graph.edge_type, graph.edge_type + self.num_edge_types])
        )
        pair = self.geometry(pair_features(graph.box[pairs.i], graph.box[pairs.j])).to(x.dtype)
        pair = F.relu(pair.index_add(0, places, labels))
        for norm, attention, network in zip(
            self.norms, self.attentions, self.networks, strict=False
        ):
            x = x + self.dropout(attention(norm(x), pair, pairs))
            x = x + self.dropout(network(x))
        return self.norms[-1](x)
