"""Reads a transform's field. Needs `--set "transforms=pyg:AddRandomWalkPE[walk_length=8]"`."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv

from graphcap import SceneGraph


class RandomWalk(nn.Module):
    def __init__(self, channels: int, num_edge_types: int) -> None:
        super().__init__()
        self.join = nn.LazyLinear(channels)
        self.conv = GATv2Conv(channels, channels, edge_dim=channels)

    def forward(self, x: Tensor, graph: SceneGraph) -> Tensor:
        x = self.join(torch.cat([x, graph.random_walk_pe], dim=1))
        return x + self.conv(x, graph.edge_index, graph.edge_attr)
