"""Graph encoders. Any module of this shape is one:

class MyEncoder(torch.nn.Module):
    def __init__(self, channels: int, num_edge_types: int, **options): ...
    def forward(self, x: Tensor, graph: SceneGraph) -> Tensor | Encoded: ...
"""

from graphcap.encoders.contract import Encoded
from graphcap.encoders.gat import GAT
from graphcap.encoders.gated_gcn import GatedGCN
from graphcap.encoders.graph_transformer import GraphTransformer
from graphcap.encoders.identity import Identity
from graphcap.encoders.pyg import PyGEncoder

__all__ = ["GAT", "Encoded", "GatedGCN", "GraphTransformer", "Identity", "PyGEncoder"]
