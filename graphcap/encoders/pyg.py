"""Any convolution of `torch_geometric.nn` as an encoder: `pyg:GATv2Conv`."""

import inspect
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import torch
import torch_geometric.nn.conv
from pydantic import validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.encoders.options import Depth, DropoutRate, Flag, Size, head_channels
from graphcap.graph.chunks import chunk_size, map_chunks
from graphcap.runtime.errors import GraphcapError, unknown_name

_CHUNK_EDGES, _KEPT_CHUNKS = 1 << 14, 4
_LOCAL_LAYERS = (
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GINEConv",
    "GraphConv",
    "RGCNConv",
    "SAGEConv",
    "TransformerConv",
)
"""Their result for a node needs only the edges into it, so they can take some nodes at a time."""

Chunk = tuple[slice, Tensor, Tensor]
"""Some nodes, with the `edge_index` and `edge_type` of the edges into them."""


def find_encoder(name: str) -> partial["PyGEncoder"]:
    if name not in torch_geometric.nn.conv.__all__:
        raise unknown_name("PyG layer", name, torch_geometric.nn.conv.__all__)
    return partial(PyGEncoder, getattr(torch_geometric.nn.conv, name))


class PyGEncoder(nn.Module):
    """Layers of one PyG convolution, each followed by ReLU, a residual connection and a norm.

        v'_i = LayerNorm(v_i + ReLU(layer(v, edges)_i))

    Edge labels go to the layers that take them, as `edge_type` or embedded as `edge_attr`.

    Args:
        layer: A class of https://pytorch-geometric.readthedocs.io/en/latest/modules/nn.html.
        channels: The width of a node.
        num_edge_types: The number of edge labels.
        layers: The number of layers.
        residual: Whether v_i is added.
        reverse: Each edge also runs backwards, under a label of its own.
        options: Go to the layer.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    @validate_call
    def __init__(
        self,
        layer: type[nn.Module],
        channels: int,
        num_edge_types: int,
        *,
        layers: Depth = 2,
        residual: Flag = True,
        reverse: Flag = True,
        **options: Any,
    ) -> None:
        super().__init__()
        self.num_edge_types, self.residual, self.reverse = num_edge_types, residual, reverse
        labels = max(num_edge_types * (2 if reverse else 1), 1)
        inputs = inspect.signature(layer.forward).parameters
        self.is_local = layer.__name__ in _LOCAL_LAYERS
        self.takes_types = "edge_type" in inputs
        self.edge_embedding = nn.Embedding(labels, channels) if "edge_attr" in inputs else None
        self.layers = nn.ModuleList(_build(layer, channels, labels, options) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(layers))

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        edge_index, edge_type = graph.edge_index, graph.edge_type
        if self.reverse:
            edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
            edge_type = torch.cat([edge_type, edge_type + self.num_edge_types])
        chunks = [(slice(None), edge_index, edge_type)]
        if self.is_local and len(edge_type) > (size := chunk_size(_CHUNK_EDGES, x.device)):
            chunks = _split_by_target(edge_index, edge_type, size)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            convolve = partial(self._convolve, layer, x)
            update = map_chunks(convolve, chunks, keep=_KEPT_CHUNKS).relu()
            x = norm(x + update if self.residual else update)
        return x

    def _convolve(self, layer: nn.Module, x: Tensor, chunk: Chunk) -> Tensor:
        nodes, edge_index, edge_type = chunk
        edges = {"edge_type": edge_type} if self.takes_types else {}
        if self.edge_embedding is not None:
            edges["edge_attr"] = self.edge_embedding(edge_type)
        return layer(x, edge_index, **edges)[nodes].clone()  # A view would keep all rows alive.


def _split_by_target(edge_index: Tensor, edge_type: Tensor, size: int) -> list[Chunk]:
    """Chunks of about `size` edges, whose nodes are all nodes in order."""
    target, order = edge_index[1].sort(stable=True)
    cuts = target[size::size].unique()
    starts = torch.searchsorted(target, cuts).tolist()
    nodes = starmap(slice, pairwise([0, *cuts.tolist(), None]))
    parts = order.tensor_split(starts)
    return [(own, edge_index[:, p], edge_type[p]) for own, p in zip(nodes, parts, strict=True)]


@validate_call
def _out_channels(
    channels: int, /, *, heads: Size = 1, concat: Flag = True, dropout: DropoutRate = 0.0, **_: Any
) -> int:
    """Also checks the options that many layers share, and that PyG takes unchecked."""
    return head_channels(channels, heads) if concat else channels


def _build(
    layer: type[nn.Module], channels: int, labels: int, options: dict[str, Any]
) -> nn.Module:
    accepted = inspect.signature(layer.__init__).parameters
    # PyG's layers swallow unknown keywords, so a misspelt option would do nothing.
    for key in options.keys() - accepted.keys() - {"aggr"}:
        known = {*accepted, "layers", "residual", "reverse"} - {"self", "kwargs"}
        raise unknown_name(f"option of {layer.__name__}:", key, known)
    sizes = {
        "channels": channels,
        "in_channels": channels,
        "out_channels": _out_channels(channels, **options),
        "edge_dim": channels,
        "num_relations": labels,
        "nn": nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, channels)
        ),
    }
    try:
        return layer(**{key: value for key, value in sizes.items() if key in accepted} | options)
    except TypeError as error:
        raise GraphcapError(
            f"pyg:{layer.__name__}: {error}. Use --set encoder.KEY=VALUE."
        ) from None
