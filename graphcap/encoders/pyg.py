"""Any convolution of `torch_geometric.nn` as an encoder: `pyg:GATv2Conv`."""

import inspect
from typing import Any

import torch
import torch_geometric.nn.conv
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.errors import GraphcapError, unknown_name


def find_layer(name: str) -> type[nn.Module]:
    if name not in torch_geometric.nn.conv.__all__:
        raise unknown_name("PyG layer", name, torch_geometric.nn.conv.__all__)
    return getattr(torch_geometric.nn.conv, name)


class PyGEncoder(nn.Module):
    """Layers of one PyG convolution, each followed by ReLU, a residual connection and a norm.

    Edge labels go to the layers that take them, as `edge_type` or embedded as `edge_attr`. With
    `reverse`, each edge also runs backwards, under its own label. Other options go to the layer.
    """

    def __init__(
        self,
        layer: type[nn.Module],
        channels: int,
        num_edge_types: int,
        layers: int = 2,
        residual: bool = True,
        reverse: bool = True,
        **options: Any,
    ) -> None:
        super().__init__()
        self.num_edge_types, self.residual, self.reverse = num_edge_types, residual, reverse
        labels = max(num_edge_types * (2 if reverse else 1), 1)
        inputs = inspect.signature(layer.forward).parameters
        self.takes_types = "edge_type" in inputs
        self.edge_embedding = nn.Embedding(labels, channels) if "edge_attr" in inputs else None
        self.layers = nn.ModuleList(_build(layer, channels, labels, options) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(layers))

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        edge_index, edge_type = graph.edge_index, graph.edge_type
        if self.reverse:
            edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
            edge_type = torch.cat([edge_type, edge_type + self.num_edge_types])
        edges = {"edge_type": edge_type} if self.takes_types else {}
        if self.edge_embedding is not None:
            edges["edge_attr"] = self.edge_embedding(edge_type)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            update = layer(x, edge_index, **edges).relu()
            x = norm(x + update if self.residual else update)
        return x


def _build(
    layer: type[nn.Module], channels: int, labels: int, options: dict[str, Any]
) -> nn.Module:
    accepted = inspect.signature(layer.__init__).parameters
    # PyG's layers swallow unknown keywords, so a misspelt option would do nothing.
    for key in options.keys() - accepted.keys() - {"aggr"}:
        known = {*accepted, "layers", "residual", "reverse"} - {"self", "kwargs"}
        raise unknown_name(f"option of {layer.__name__}:", key, known)
    heads = options.get("heads", 1) if options.get("concat", True) else 1
    if channels % heads:
        raise GraphcapError(f"encoder.heads = {heads} must divide the {channels} channels.")
    sizes = {
        "channels": channels,
        "in_channels": channels,
        "out_channels": channels // heads,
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
