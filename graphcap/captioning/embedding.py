"""Turns nodes into vectors."""

from functools import partial
from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from graphcap.graph.chunks import map_chunks
from graphcap.graph.geometry import BOX_FEATURES, box_features
from graphcap.graph.scene_graph import SceneGraph
from graphcap.ops.products import Linear
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Settings

NodeInput = Literal["labels", "geometry", "features"]
_CHUNK_NODES = 1 << 13


class NodeConfig(Settings):
    inputs: list[NodeInput] | None = Field(default=None, min_length=1)
    """By default, all that the data has."""
    channels: int = Field(default=256, ge=1)
    """The encoder's width."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the embedded nodes."""
    project_features: bool = True
    """False feeds region features to the encoder as they are, as both papers do."""
    attributes: bool = False
    """In the edge-as-node view, show attributes as nodes."""
    min_count: int = Field(default=1, ge=1)
    """Rarer labels share one embedding."""


class NodeEmbedding(nn.Module):
    """The sum of a label's embedding, a network of the box, projected region features, and a
    projection of each encoding that a transform adds: `x`, `pe` or a field that ends in `_pe`.

    Args:
        example: A graph like those that it will get.
    """

    def __init__(self, config: NodeConfig, example: SceneGraph, feature_width: int) -> None:
        super().__init__()
        inputs, channels = config.inputs or [], config.channels
        self.labels = self.geometry = self.features = None
        if "labels" in inputs:
            self.labels = nn.Embedding(len(example.names.objects), channels)
            nn.init.zeros_(self.labels.weight[0])  # The unknown label, which may never be trained.
        if "geometry" in inputs:
            self.geometry = nn.Sequential(
                Linear(BOX_FEATURES, channels), nn.ReLU(), Linear(channels, channels)
            )
        if "features" in inputs:
            self.features = self._feature_layers(config, feature_width)
        self.encodings = nn.ModuleDict(
            {
                key: Linear(value[0].numel(), channels, bias=False)
                for key, value in example.extras("node").items()
                if key in ("x", "pe") or key.endswith("_pe")
            }
        )
        self.feature_width, self.dropout = feature_width, nn.Dropout(config.dropout)

    @staticmethod
    def _feature_layers(config: NodeConfig, width: int) -> nn.Module:
        if config.project_features:
            return nn.Sequential(Linear(width, config.channels), nn.LayerNorm(config.channels))
        # A paper's preset meets other extractors, and smaller sizes, than its own.
        return nn.Identity() if width == config.channels else Linear(width, config.channels)

    def forward(self, graph: SceneGraph) -> Tensor:
        """[nodes, channels]."""
        nodes = graph.num_nodes
        if self.features is not None and graph.features.numel() != nodes * self.feature_width:
            raise GraphcapError(
                f"This model needs {self.feature_width} region features for each node. "
                "Give it photos, or a store prepared with --images."
            )
        chunks = [slice(None)]
        if nodes > _CHUNK_NODES * (len(graph.membership()[1]) - 1):  # A huge graph.
            chunks = [slice(first, first + _CHUNK_NODES) for first in range(0, nodes, _CHUNK_NODES)]
        return map_chunks(partial(self._embed, graph), chunks, keep=1)

    def _embed(self, graph: SceneGraph, nodes: slice) -> Tensor:
        terms, box = [], graph.box[nodes]
        if self.labels is not None:
            terms.append(self.labels(graph.label[nodes]))
        if self.geometry is not None:
            terms.append(self.geometry(box_features(box)))
        if self.features is not None:
            terms.append(self.features(graph.features[nodes].view(len(box), self.feature_width)))
        for key, layer in self.encodings.items():
            terms.append(layer(graph[key][nodes].reshape(-1, layer.in_features).to(box.dtype)))
        return self.dropout(sum(terms[1:], terms[0]))
