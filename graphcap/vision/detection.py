"""What all detectors give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from graphcap.graph.geometry import area, iou
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph


class Detection(NamedTuple):
    graph: SceneGraph
    """Objects with scores, and no edges."""
    feature_map: Tensor | None
    """[channels, rows, columns] over the whole photo, from the detector's backbone."""

    def best(self, min_score: float, max_objects: int) -> SceneGraph:
        """The objects that are confident enough, most confident first."""
        score = self.graph.score.masked_fill(area(self.graph.box) <= 0, -1)
        score, order = score.sort(descending=True, stable=True)
        return self.graph.subgraph(order[score >= min_score][:max_objects])

    def classify(self, boxes: Tensor) -> SceneGraph:
        """Given boxes, each labelled as the detection that best combines overlap and confidence."""
        found = self.graph
        if not found.num_nodes:
            label = boxes.new_zeros(len(boxes), dtype=torch.long)
            return SceneGraph(label, boxes, boxes.new_zeros(len(boxes)), names=found.names)
        nearest = (iou(boxes[:, None], found.box[None]) ** 4 * found.score).argmax(1)
        return SceneGraph(found.label[nearest], boxes, found.score[nearest], names=found.names)


class Detector(nn.Module, ABC):
    names: Labels

    @abstractmethod
    def detect(self, photos: Sequence[Image.Image]) -> list[Detection]:
        """Every candidate in each RGB photo, unaffected by the other photos."""


def resized(photo: Image.Image, width: float, height: float) -> Image.Image:
    """At least 32 pixels a side, which is one cell of a backbone's map."""
    size = max(round(width), 32), max(round(height), 32)
    return photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=3.0)
