"""The decoder attends to a row for each edge, beside those of the nodes."""

import torch
from torch import Tensor, nn

from graphcap import Encoded, SceneGraph


class EdgeRows(nn.Module):
    def __init__(self, channels: int, num_edge_types: int) -> None:
        super().__init__()
        self.triplet = nn.Linear(3 * channels, channels)

    def forward(self, x: Tensor, graph: SceneGraph) -> Encoded:
        source, target = graph.edge_index
        edges = self.triplet(torch.cat([x[source], graph.edge_attr, x[target]], dim=1))
        return Encoded(torch.cat([x, edges]), batch=torch.cat([graph.batch, graph.batch[source]]))
