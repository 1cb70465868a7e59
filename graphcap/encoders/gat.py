"""Mozes et al.'s encoder (section 3.3), https://arxiv.org/abs/2109.11398."""

from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv
from torch_geometric.utils import to_undirected

from graphcap.errors import GraphcapError


class GAT(nn.Module):
    """Graph attention over undirected edges and self-loops, without edge labels.

        v'_i = σ(Σ_j α_ij W v_j),   α_ij = softmax_j LeakyReLU(aᵀ[W v_i ‖ W v_j])

    `dropout` falls on the weights α. `residual` adds v_i to the result, which the paper does not.
    """

    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        layers: int = 2,
        heads: int = 1,
        dropout: float = 0.25,
        residual: bool = True,
    ) -> None:
        super().__init__()
        if channels % heads:
            raise GraphcapError(f"encoder.heads = {heads} must divide the {channels} channels.")
        self.residual = residual
        self.layers = nn.ModuleList(
            GATConv(channels, channels // heads, heads, dropout=dropout, bias=False)
            for _ in range(layers)
        )

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        edge_index = to_undirected(graph.edge_index, num_nodes=len(x))
        for layer in self.layers:
            update = layer(x, edge_index).sigmoid()
            x = x + update if self.residual else update
        return x
