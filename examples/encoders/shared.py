"""One layer at every depth."""

from torch import Tensor, nn
from torch_geometric.nn import RGCNConv

from graphcap import SceneGraph


class Shared(nn.Module):
    def __init__(self, channels: int, num_edge_types: int, layers: int = 3) -> None:
        super().__init__()
        conv = RGCNConv(channels, channels, num_edge_types, num_bases=4)
        self.convs = nn.ModuleList([conv] * layers)
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor, graph: SceneGraph) -> Tensor:
        for conv in self.convs:
            x = self.norm(x + conv(x, graph.edge_index, graph.edge_type).relu())
        return x
