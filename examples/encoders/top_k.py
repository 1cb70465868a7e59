"""TopK pooling: the decoder reads only the best-scoring nodes of each graph."""

from torch import Tensor, nn
from torch_geometric.nn import GraphConv, TopKPooling

from graphcap import Encoded, SceneGraph


class TopK(nn.Module):
    def __init__(self, channels: int, num_edge_types: int, ratio: float = 0.5) -> None:
        super().__init__()
        self.conv = GraphConv(channels, channels, aggr="mean")
        self.pool = TopKPooling(channels, ratio)

    def forward(self, x: Tensor, graph: SceneGraph) -> Encoded:
        x = x + self.conv(x, graph.edge_index).relu()
        x, _, _, batch, _, _ = self.pool(x, graph.edge_index, batch=graph.batch)
        return Encoded(x, batch=batch)
