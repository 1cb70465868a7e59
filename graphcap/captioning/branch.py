"""From a batch of graphs to what a decoder reads."""

from contextlib import nullcontext, suppress
from copy import copy
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.embedding import NodeEmbedding, label_table
from graphcap.encoders.contract import Encoded, run_encoder
from graphcap.encoders.edge_labels import EdgeLabels, ReadsEdgeLabels
from graphcap.encoders.registry import is_own
from graphcap.graph.controls import apply_control
from graphcap.graph.labels import UNKNOWN, Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.graph.transforms import TRANSFORMS, VIEWS, EachGraph, example_graph, make_view
from graphcap.graph.unseen import without_unseen
from graphcap.graph.views import View
from graphcap.runtime.modes import evaluating, seeded


class Branch(nn.Module):
    """A view, transforms, an embedding and an encoder.

    Attributes:
        names: Those of the graphs that the encoder gets.
    """

    def __init__(self, config: CaptioningConfig, view: str, names: Labels, features: int) -> None:
        super().__init__()
        self.control, channels = config.control, config.nodes.channels
        given = example_graph(names, features)
        self.view = make_view(VIEWS, view, given, config.nodes.attributes)
        self.transforms: list[View] = []
        example = self.view(SceneGraph.collate([given]))[0]
        for name in config.transforms:
            self.transforms.append(transform := make_view(TRANSFORMS, name, example))
            example = transform(SceneGraph.collate([example]))[0]
        self.names = example.names
        self.embedding = NodeEmbedding(config.nodes, example, features)

        types = len(self.names.predicates)
        self.encoder = config.encoder.build(channels, types)
        self.edge_embedding = self.edge_text = None
        # Only where the edges carry the data's predicates is there any text to read.
        has_text = config.nodes.labels == "text" and UNKNOWN in self.names.predicates
        embed = partial(config.nodes.label_embedding, self.names.predicates)
        with seeded(config.train.seed):  # The other weights start alike with and without these.
            if not is_own(config.encoder.name):
                if config.edge_attr:
                    self.edge_embedding = (
                        embed(channels) if has_text else nn.Embedding(types, channels)
                    )
            elif has_text and isinstance(self.encoder, ReadsEdgeLabels):
                width = self.encoder.expect_edge_labels()
                self.edge_text = embed(width) if width else None
        self._size_lazy_layers(SceneGraph.collate([given]))

    @torch.no_grad()
    def _size_lazy_layers(self, graph: SceneGraph) -> None:
        """Before an optimizer or DDP sees them. Some may run in training only."""
        for mode in (evaluating(self), nullcontext()):
            if any(map(nn.parameter.is_lazy, chain(self.parameters(), self.buffers()))):
                # An encoder that needs a field of the user's own is sized by its first batch.
                with mode, suppress(AttributeError, KeyError):
                    self(graph)

    def seen(self, graph: SceneGraph) -> SceneGraph:
        """The graph after the view, the control and the transforms."""
        # Damaged after such a view, the relations would survive as nodes.
        damaged_first = self.names.original is not None
        if self.control and damaged_first:
            graph = apply_control(graph, self.control, self.training)
        graph = self._through(self.view, graph)
        if self.control and not damaged_first:
            graph = apply_control(graph, self.control, self.training)
        for transform in self.transforms:
            graph = self._through(transform, graph)
        return graph

    def _through(self, view: View, graph: SceneGraph) -> SceneGraph:
        return view.forward(graph, self.training) if isinstance(view, EachGraph) else view(graph)

    def embed(self, seen: SceneGraph) -> tuple[Tensor, SceneGraph]:
        """The encoder's arguments: [nodes, channels], and the graph with its edges embedded.

        Its indices are those of `names`, in which a label that was not seen is the unknown one.
        """
        x, graph = self.embedding(seen), without_unseen(seen, self.names)
        if self.edge_embedding is not None and seen.edge_attr is None:
            table, row = label_table(self.edge_embedding, seen.names.predicates, seen.edge_type)
            graph = graph.replace(edge_attr=F.embedding(row, table))
        if self.edge_text is not None:
            table, row = label_table(self.edge_text, seen.names.predicates, seen.edge_type)
            types = row.new_zeros(len(table)).scatter_(0, row, graph.edge_type)
            graph = copy(graph)
            graph.edge_labels = EdgeLabels(table, types, row)
        return x, graph

    def forward(self, graph: SceneGraph) -> "BranchOutput":
        x, graph = self.embed(seen := self.seen(graph))
        return BranchOutput(seen, run_encoder(self.encoder, x, graph), x)


class BranchOutput(NamedTuple):
    """The graph after the view and the transforms, the encoder's result, and its input."""

    graph: SceneGraph
    encoded: Encoded
    x: Tensor
