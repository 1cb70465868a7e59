"""Any convolution of `torch_geometric.nn` as an encoder: `pyg:GATv2Conv`."""

import inspect
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn.conv
from pydantic import ValidationError, validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.encoders.edge_labels import directed_labels
from graphcap.encoders.options import Depth, DropoutRate, Flag, Size, head_channels
from graphcap.graph.chunks import chunk_size, map_chunks
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.modes import evaluating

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
_INNER_LAYERS = {"GPSConv": "GINEConv", "DirGNNConv": "SAGEConv"}
"""The default `conv` of those that wrap another."""
_UNFIT_LAYERS = {"MeshCNNConv": "a mesh", "NNConv": "a network that makes a matrix of each edge"}
_UNFIT_OPTIONS = {"cached": True, "is_sorted": True, "attn_type": "performer"}
"""They assume one fixed graph or, in the last case, let a batch's padding change the result."""

Chunk = tuple[slice, slice | Tensor]
"""Some nodes, and the edges into them."""


def find_encoder(name: str) -> partial["PyGEncoder"]:
    return partial(PyGEncoder, _find_layer(name))


def _find_layer(name: str) -> type[nn.Module]:
    if name not in torch_geometric.nn.conv.__all__:
        raise unknown_name("PyG layer", name, torch_geometric.nn.conv.__all__)
    return getattr(torch_geometric.nn.conv, name)


class PyGEncoder(nn.Module):
    """Layers of one PyG convolution, each followed by ReLU, a residual connection and a norm.

        v'_i = LayerNorm(v_i + ReLU(layer(v, edges)_i))

    Edge labels go to the layers that take them, as `edge_type` or embedded as `edge_attr`, and so
    do `batch`, `node_type` and `x_0`. `GPSConv` is a whole block, so nothing follows it.

    Args:
        layer: A class of https://pytorch-geometric.readthedocs.io/en/latest/modules/nn.html.
        channels: The width of a node.
        num_edge_types: The number of edge labels.
        layers: The number of layers.
        residual: Whether v_i is added.
        reverse: Each edge also runs backwards, under a label of its own.
        options: Go to the layer. `conv` is a name, such as "GATv2Conv".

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
        name = layer.__name__
        self.num_edge_types, self.residual = num_edge_types, residual
        self.reverse = reverse and name != "DirGNNConv"  # It reverses the edges itself.
        self.is_local, self.is_block = name in _LOCAL_LAYERS, name == "GPSConv"
        self.inputs = {*inspect.signature(layer.forward).parameters}
        if name in _INNER_LAYERS:
            options["conv"] = inner = _find_layer(str(options.get("conv", _INNER_LAYERS[name])))
            if self.is_block:  # It passes its keywords on.
                self.inputs |= {*inspect.signature(inner.forward).parameters}
        labels = max(num_edge_types * (2 if self.reverse else 1), 1)
        width = options.get("dim" if name in ("CGConv", "GMMConv") else "edge_dim", channels)
        try:
            self.edge_embedding = (
                nn.Embedding(labels, width) if "edge_attr" in self.inputs else None
            )
            self.layers = nn.ModuleList(
                _build(layer, channels, labels, options) for _ in range(layers)
            )
            norms = 0 if self.is_block else layers
            self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(norms))
            self._try_out(channels)
        except (GraphcapError, ValidationError):
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".") or "it needs other inputs"
            raise GraphcapError(
                f"pyg:{name} cannot encode a scene graph with these options: {reason}. Give its "
                "options with --set encoder.KEY=VALUE, or call it from an encoder of your own."
            ) from None

    @torch.no_grad()
    def _try_out(self, channels: int) -> None:
        """Refuses a layer that needs other inputs, or gives other outputs, before any training."""
        graph = SceneGraph.collate([SceneGraph.from_names("abc", [(0, "on", 1), (1, "on", 2)])])
        with evaluating(self):
            self(torch.ones(graph.num_nodes, channels), graph)

    def expect_edge_labels(self) -> int:
        if self.edge_embedding is None:
            return 0
        return (1 + self.reverse) * nn.init.zeros_(self.edge_embedding.weight).size(1)

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        edge_index, edge_type = graph.edge_index, graph.edge_type
        if self.reverse:
            edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
            edge_type = torch.cat([edge_type, edge_type + self.num_edge_types])
        labels = self.edge_embedding and directed_labels(
            graph, self.edge_embedding, 1 + self.reverse
        )
        chunks: list[Chunk] = [(slice(None), slice(None))]
        if self.is_local and len(edge_type) > (size := chunk_size(_CHUNK_EDGES, x.device)):
            chunks = _split_by_target(edge_index[1], size)
        of_nodes = {"x_0": x, "batch": graph.batch, "node_type": graph.node_type}

        def convolve(layer: nn.Module, x: Tensor, chunk: Chunk) -> Tensor:
            nodes, edges = chunk
            # As a hypergraph, the nodes with an edge into one node are a hyperedge.
            known = dict.fromkeys(("edge_index", "hyperedge_index"), edge_index[:, edges])
            known |= of_nodes | {"edge_type": edge_type[edges]}
            if labels:
                table, rows = labels
                known["edge_attr"] = F.embedding(rows[edges], table)
            out = layer(x, **{key: value for key, value in known.items() if key in self.inputs})
            if getattr(out, "shape", None) != x.shape:
                raise ValueError("it does not return [nodes, channels]")
            return out[nodes].clone()  # A view would keep all rows alive.

        for depth, layer in enumerate(self.layers):
            update = map_chunks(partial(convolve, layer, x), chunks, keep=_KEPT_CHUNKS)
            if self.is_block:
                x = update
            else:
                x = self.norms[depth](x + update.relu() if self.residual else update.relu())
        return x


def _split_by_target(target: Tensor, size: int) -> list[Chunk]:
    """Chunks of about `size` edges, whose nodes are all nodes in order."""
    target, order = target.sort(stable=True)
    cuts = target[size::size].unique()
    starts = torch.searchsorted(target, cuts).tolist()
    nodes = starmap(slice, pairwise([0, *cuts.tolist(), None]))
    return list(zip(nodes, order.tensor_split(starts), strict=True))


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
    for key, value in options.items():
        if _UNFIT_OPTIONS.get(key, ...) == value:
            raise GraphcapError(f"encoder.{key} = {value} is wrong for batches of graphs. Drop it.")
    name, out_channels = layer.__name__, _out_channels(channels, **options)
    if name in _UNFIT_LAYERS:
        raise ValueError(f"it needs {_UNFIT_LAYERS[name]}")
    width = 2 * channels if name in ("EdgeConv", "DynamicEdgeConv") else channels
    mlp = nn.Sequential(nn.Linear(width, channels), nn.ReLU(), nn.Linear(channels, channels))
    sizes = {
        **dict.fromkeys(("channels", "in_channels", "edge_dim", "in_edge_channels"), channels),
        **dict.fromkeys(("num_relations", "num_edge_types"), labels),
        "out_channels": out_channels if "concat" in accepted else channels,
        "num_node_types": 3,
        "nn": None if name == "FiLMConv" else mlp,
    }
    if name == "CGConv":
        sizes["dim"] = channels
    if "conv" in options:
        options = options | {"conv": _build(options["conv"], channels, labels, {})}
    return layer(**{key: value for key, value in sizes.items() if key in accepted} | options)
