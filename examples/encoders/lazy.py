"""A layer that infers its input's width. graphcap sizes it when the model is built."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from graphcap import SceneGraph


class Lazy(nn.Module):
    def __init__(self, channels: int, num_edge_types: int) -> None:
        super().__init__()
        self.conv = SAGEConv(-1, channels)

    def forward(self, x: Tensor, graph: SceneGraph) -> Tensor:
        return x + self.conv(torch.cat([x, graph.box], dim=1), graph.edge_index).relu()
