"""What all relation models share."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphcap.graph.chunks import chunk_size, map_chunks
from graphcap.graph.geometry import union
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.relations.config import RelationModelConfig

NO_RELATION = 0
"""The first predicate of a run's names, the unknown one, stands for "no relation"."""

_TRAINING_PAIRS = 1 << 14


class Prediction(NamedTuple):
    logits: Tensor
    """[pairs, predicates]."""
    label: Tensor
    """[nodes]: the given labels, or the model's own."""
    score: Tensor
    label_logits: Tensor | None = None
    """[nodes, objects], while a label decoder trains."""


class Objects(NamedTuple):
    """What a model knows of a batch before it looks at any pair."""

    graph: SceneGraph
    """With the given labels and scores, or the model's own."""
    as_subject: Tensor
    """[nodes, width], as is `as_object`."""
    as_object: Tensor
    label_logits: Tensor | None = None

    def ends(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """[pairs, width] each: the vectors of the pairs' subjects and objects."""
        return self.as_subject.index_select(0, pairs[0]), self.as_object.index_select(0, pairs[1])


class RelationModel(nn.Module, ABC):
    annotated: Tensor
    """[objects, predicates]: whether training data annotated this predicate for this subject."""

    def __init__(self, config: RelationModelConfig, names: Labels) -> None:
        super().__init__()
        self.config = config
        shape = len(names.objects), len(names.predicates)
        self.register_buffer("annotated", torch.ones(shape, dtype=torch.bool))

    @abstractmethod
    def encode(self, graph: SceneGraph, refine: bool = False) -> Objects:
        """With `refine`, the labels are a detector's, and a model that can may correct them."""

    @abstractmethod
    def classify(self, objects: Objects, maps: Tensor | None, pairs: Tensor) -> Tensor:
        """[pairs, predicates] logits of any [2, pairs] ordered pairs, which are grouped by graph.

        `maps` is [graphs, channels, rows, columns], for models that use pixels.
        """

    def forward(
        self, graph: SceneGraph, pairs: Tensor, maps: Tensor | None, refine: bool = False
    ) -> Prediction:
        objects, size = self.encode(graph, refine), chunk_size(_TRAINING_PAIRS, pairs.device)
        # The batch norms over pixels need all pairs together.
        chunks = pairs.split(size, dim=1) if maps is None else [pairs]
        logits = map_chunks(partial(self.classify, objects, maps), chunks, keep=1)
        return Prediction(logits, objects.graph.label, objects.graph.score, objects.label_logits)

    def probabilities(self, objects: Objects, maps: Tensor | None, pairs: Tensor) -> Tensor:
        """[pairs, predicates]. What training never judged for a subject has probability zero."""
        allowed = self.annotated[objects.graph.label[pairs[0]]]
        logits = self.classify(objects, maps, pairs).float().masked_fill(~allowed, -torch.inf)
        return logits.sigmoid() if self.config.multi_label else logits.softmax(1)


def union_boxes(graph: SceneGraph, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The [pairs, 4] boxes around both objects, and the graph that each is in."""
    return union(*graph.box[pairs]), graph.batch[pairs[0]]
