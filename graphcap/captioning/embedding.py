"""Turns nodes into vectors."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from graphcap.captioning.label_embedding import LabelEmbedding
from graphcap.graph.chunks import map_chunks
from graphcap.graph.edge_as_node import ROLES
from graphcap.graph.geometry import BOX_FEATURES, box_features
from graphcap.graph.indexing import WeightedSum
from graphcap.graph.scene_graph import SceneGraph
from graphcap.ops.products import Linear
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import LISTED, Settings

NodeInput = Literal["labels", "attributes", "geometry", "features", "confidence"]
_CHUNK_NODES = 1 << 13
_CONFIDENCE_STEPS = (0.0, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 0.99), (0.999, 1.0)
"""A score is read as how far it is through each of these. The last tells given from predicted."""


class NodeConfig(Settings):
    inputs: Annotated[list[NodeInput], LISTED] | None = Field(default=None, min_length=1)
    """By default, all that the data has, except `confidence`: each node's score."""
    labels: Literal["text", "index"] = "text"
    """`text` embeds objects, predicates and attributes from their spelling, so that none is
    unknown. `index` has a vector for each training label, as both papers do."""
    text_model: str | None = None
    """Adds a pretrained encoder's vector of each label's text, such as that of
    `sentence-transformers/all-MiniLM-L6-v2`."""
    channels: int = Field(default=256, ge=1)
    """The encoder's width."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the embedded nodes."""
    project_features: bool = True
    """False feeds region features to the encoder as they are, as both papers do."""
    attributes: bool = True
    """Read attributes: as nodes in the edge-as-node view, and in the others through the input
    `attributes`, which adds them to their objects' vectors."""
    min_count: int = Field(default=1, ge=1)
    """Rarer labels count as unseen."""

    def label_embedding(self, names: Sequence[str], channels: int) -> nn.Module:
        if self.labels == "text":
            return LabelEmbedding(names, channels, self.text_model)
        if self.text_model:
            raise GraphcapError("nodes.text_model reads the labels' text: --set nodes.labels=text.")
        embedding = nn.Embedding(len(names), channels)
        nn.init.zeros_(embedding.weight[0])  # The unknown label, which may never be trained.
        return embedding


class NodeEmbedding(nn.Module):
    """The sum of the embeddings of a node's label and attributes, a network of the box, and
    projections of its region features, its confidence and each encoding that a transform adds: `x`,
    `pe` or a field that ends in `_pe`.

    Args:
        example: A graph like those that it will get.
    """

    def __init__(self, config: NodeConfig, example: SceneGraph, feature_width: int) -> None:
        super().__init__()
        inputs, channels = config.inputs or [], config.channels
        self.labels = self.kinds = self.attributes = self.geometry = self.features = None
        if "labels" in inputs:
            self.labels = config.label_embedding(example.names.objects, channels)
            if config.labels == "text" and example.names.original:  # "light" may be any kind.
                self.kinds = nn.Embedding(len(ROLES), channels)
        if "attributes" in inputs and not (config.attributes and example.names.original):
            self.attributes = config.label_embedding(example.names.attributes, channels)
        if "geometry" in inputs:
            self.geometry = nn.Sequential(
                Linear(BOX_FEATURES, channels), nn.ReLU(), Linear(channels, channels)
            )
        self.confidence = None
        if "confidence" in inputs:
            self.confidence = Linear(len(_CONFIDENCE_STEPS), channels, bias=False)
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
        labels = attributes = None
        if self.labels is not None:
            labels = label_table(self.labels, graph.names.objects, graph.label)
        if self.attributes is not None:
            table, rows = label_table(self.attributes, graph.names.attributes, graph.attribute_type)
            of_nodes = WeightedSum(graph.attribute_node, rows, nodes)
            attributes = of_nodes(table.new_ones(len(rows)), table)
        return map_chunks(partial(self._embed, graph, labels, attributes), chunks, keep=1)

    def _embed(
        self,
        graph: SceneGraph,
        labels: tuple[Tensor, Tensor] | None,
        attributes: Tensor | None,
        nodes: slice,
    ) -> Tensor:
        terms, box = [], graph.box[nodes]
        if labels is not None:
            table, rows = labels
            terms.append(F.embedding(rows[nodes], table))
        if self.kinds is not None:
            terms.append(self.kinds(graph.node_type[nodes].clamp(max=len(ROLES) - 1)))
        if attributes is not None:
            terms.append(attributes[nodes])
        if self.geometry is not None:
            terms.append(self.geometry(box_features(box)))
        if self.confidence is not None:
            low, high = box.new_tensor(_CONFIDENCE_STEPS).T
            steps = ((graph.score[nodes, None] - low) / (high - low)).clamp(0, 1)
            terms.append(self.confidence(4 * steps - 2))
        if self.features is not None:
            terms.append(self.features(graph.features[nodes].view(len(box), self.feature_width)))
        for key, layer in self.encodings.items():
            terms.append(layer(graph[key][nodes].reshape(-1, layer.in_features).to(box.dtype)))
        return self.dropout(sum(terms[1:], terms[0]))


def label_table(
    embedding: nn.Module, names: Sequence[str], indices: Tensor
) -> tuple[Tensor, Tensor]:
    """[rows, channels] vectors of labels, and each index's row."""
    used, rows = indices.unique(return_inverse=True)
    reads_text = isinstance(embedding, LabelEmbedding)
    return embedding([names[index] for index in used.tolist()] if reads_text else used), rows
