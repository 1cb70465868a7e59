"""A virtual node that exchanges messages with all nodes of its graph, and is a row itself."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MLP, GINEConv, global_mean_pool

from graphcap import Encoded, SceneGraph


class VirtualNode(nn.Module):
    def __init__(self, channels: int, num_edge_types: int, layers: int = 2) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.zeros(channels))
        self.convs = nn.ModuleList(GINEConv(MLP([channels] * 3)) for _ in range(layers))
        self.updates = nn.ModuleList(MLP([channels] * 3) for _ in range(layers))

    def forward(self, x: Tensor, graph: SceneGraph) -> Encoded:
        virtual = self.start.expand(graph.num_graphs, -1)
        for conv, update in zip(self.convs, self.updates, strict=True):
            x = x + conv(x + virtual[graph.batch], graph.edge_index, graph.edge_attr)
            virtual = virtual + update(global_mean_pool(x, graph.batch))
        graphs = torch.arange(graph.num_graphs, device=x.device)
        return Encoded(torch.cat([x, virtual]), batch=torch.cat([graph.batch, graphs]))
