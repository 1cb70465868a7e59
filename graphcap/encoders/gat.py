"""Mozes et al.'s encoder."""

import torch
import torch.nn.functional as F
from pydantic import validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv
from torch_geometric.utils import add_self_loops, remove_self_loops, softmax, to_undirected

from graphcap.encoders.options import Depth, DropoutRate, Flag, Size, head_channels
from graphcap.graph.indexing import WeightedSum


class GraphAttention(GATConv):
    """PyG's `GATConv`, https://arxiv.org/abs/1710.10903, without its vector for each edge.

        out_i = Σ_j α_ij W v_j,   α_ij = softmax_j LeakyReLU(aᵀ[W v_i ‖ W v_j]),   per head

    Args:
        channels: The width of a node, over all heads.
        heads: The number of heads, whose results are concatenated.
        dropout: The rate of dropout on α.

    Shapes:
        x [nodes, channels], edge_index [2, edges] with its self-loops → [nodes, channels]
    """

    def __init__(self, channels: int, *, heads: int, dropout: float) -> None:
        super().__init__(
            channels, head_channels(channels, heads), heads, dropout=dropout, bias=False
        )

    def forward(self, x: Tensor, edge_index: Tensor, neighbours: WeightedSum) -> Tensor:
        """`neighbours` sums over the same edges."""
        (j, i), x = edge_index, self.lin(x).unflatten(1, (self.heads, -1))
        scores = (x * self.att_dst).sum(-1).index_select(0, i)
        scores = scores + (x * self.att_src).sum(-1).index_select(0, j)
        weights = softmax(F.leaky_relu(scores, self.negative_slope), i, num_nodes=len(x))
        weights = F.dropout(weights, self.dropout, self.training)
        return torch.cat(list(map(neighbours, weights.unbind(1), x.unbind(1))), dim=1)


class GAT(nn.Module):
    """Graph attention over undirected edges and self-loops, without edge labels.

    Section 3.3 of Mozes et al., https://arxiv.org/abs/2109.11398:

        v'_i = σ(Σ_j α_ij W v_j),   α_ij = softmax_j LeakyReLU(aᵀ[W v_i ‖ W v_j])

    Args:
        channels: The width of a node.
        num_edge_types: Unused.
        layers: The number of layers.
        heads: The number of heads, which must divide `channels`.
        dropout: The rate of dropout on α.
        residual: Adds v_i to the result, which the paper does not.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        *,
        layers: Depth = 2,
        heads: Size = 1,
        dropout: DropoutRate = 0.25,
        residual: Flag = True,
    ) -> None:
        super().__init__()
        self.residual = residual
        self.layers = nn.ModuleList(
            GraphAttention(channels, heads=heads, dropout=dropout) for _ in range(layers)
        )

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        edge_index, _ = remove_self_loops(to_undirected(graph.edge_index, num_nodes=len(x)))
        edge_index, _ = add_self_loops(edge_index, num_nodes=len(x))
        neighbours = WeightedSum(edge_index[1], edge_index[0], len(x))
        for layer in self.layers:
            update = layer(x, edge_index, neighbours).sigmoid()
            x = x + update if self.residual else update
        return x
