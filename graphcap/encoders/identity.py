"""The baseline that ignores the edges."""

from torch import Tensor, nn
from torch_geometric.data import Batch


class Identity(nn.Module):
    """No encoder: the decoder reads the nodes' embeddings."""

    mixed_precision = takes_empty_graphs = True

    def __init__(self, channels: int, num_edge_types: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        return x
