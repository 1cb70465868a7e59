"""From a batch of graphs to what a decoder reads."""

from contextlib import nullcontext, suppress
from itertools import chain

import torch
from torch import Tensor, nn

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.embedding import NodeEmbedding
from graphcap.encoders.contract import Encoded, run_encoder
from graphcap.encoders.registry import is_own
from graphcap.graph.controls import apply_control
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.graph.transforms import TRANSFORMS, VIEWS, EachGraph, example_graph, make_view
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
        self.edge_embedding = None
        if config.edge_attr and not is_own(config.encoder.name):
            with seeded(config.train.seed):  # The other weights start alike with and without it.
                self.edge_embedding = nn.Embedding(types, channels)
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
            graph = apply_control(graph, self.control)
        graph = self._through(self.view, graph)
        if self.control and not damaged_first:
            graph = apply_control(graph, self.control)
        for transform in self.transforms:
            graph = self._through(transform, graph)
        return graph

    def _through(self, view: View, graph: SceneGraph) -> SceneGraph:
        return view.forward(graph, self.training) if isinstance(view, EachGraph) else view(graph)

    def embed(self, seen: SceneGraph) -> tuple[Tensor, SceneGraph]:
        """The encoder's arguments: [nodes, channels], and the graph with its `edge_attr`."""
        x = self.embedding(seen)
        if self.edge_embedding is not None and seen.edge_attr is None:
            seen = seen.replace(edge_attr=self.edge_embedding(seen.edge_type))
        return x, seen

    def forward(self, graph: SceneGraph) -> tuple[SceneGraph, Encoded]:
        """The graph that the encoder got, and its result."""
        x, graph = self.embed(self.seen(graph))
        return graph, run_encoder(self.encoder, x, graph)
