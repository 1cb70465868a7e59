"""What all relation models share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import union
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.relations.config import RelationModelConfig

NO_RELATION = 0
"""The first predicate of a run's names, the unknown one, stands for "no relation"."""


class Prediction(NamedTuple):
    logits: Tensor
    """[pairs, predicates]."""
    label: Tensor
    """[nodes]: the given labels, or the model's own."""
    score: Tensor
    label_logits: Tensor | None = None
    """[nodes, objects], while a label decoder trains."""


class RelationModel(nn.Module, ABC):
    annotated: Tensor
    """[objects, predicates]: whether training data annotated this predicate for this subject."""

    def __init__(self, config: RelationModelConfig, names: Labels) -> None:
        super().__init__()
        self.config = config
        shape = len(names.objects), len(names.predicates)
        self.register_buffer("annotated", torch.ones(shape, dtype=torch.bool))

    @abstractmethod
    def forward(
        self, graph: SceneGraph, pairs: Tensor, maps: Tensor | None, refine: bool = False
    ) -> Prediction:
        """Scores the [2, pairs] ordered pairs of a batch, which are grouped by graph.

        `maps` is [graphs, channels, rows, columns], for models that use pixels. With `refine`, the
        labels are a detector's, and a model that can may correct them.
        """

    def probabilities(self, prediction: Prediction, pairs: Tensor) -> Tensor:
        """[pairs, predicates]. What training never judged for a subject has probability zero."""
        allowed = self.annotated[prediction.label[pairs[0]]]
        logits = prediction.logits.float().masked_fill(~allowed, -torch.inf)
        return logits.sigmoid() if self.config.multi_label else logits.softmax(1)


def union_boxes(graph: SceneGraph, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The [pairs, 4] boxes around both objects, and the graph that each is in."""
    return union(*graph.box[pairs]), graph.batch[pairs[0]]
