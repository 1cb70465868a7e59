"""What all detectors give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image
from torch import nn

from graphcap.graph.geometry import area, iou
from graphcap.graph.indexing import place_in_run
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.duplicates import duplicates
from graphcap.vision.stacks import Stacks


class Detections(NamedTuple):
    graph: SceneGraph
    """A batch with a graph for each photo: objects with scores, and no edges."""
    maps: Stacks | None
    """For each photo [channels, rows, columns] over all of it, from the detector's backbone."""

    def best(
        self, min_score: float, max_objects: int, *, drop_duplicates: bool = False
    ) -> SceneGraph:
        """Each photo's objects that are confident enough, most confident first."""
        kept = (self.graph.score >= min_score) & (area(self.graph.box) > 0)
        order = self.graph.score.argsort(descending=True, stable=True)
        graph = self.graph.subgraph(order[kept[order]])
        if drop_duplicates:
            graph = graph.subgraph(~duplicates(graph))
        return graph.subgraph(place_in_run(graph.batch) < max_objects)

    def classify(self, given: SceneGraph) -> SceneGraph:
        """A batch's boxes, each labelled as the detection that best joins overlap and score."""
        found = self.graph
        label, score = given.label * 0, given.score * 0
        if found.num_nodes:
            fit = iou(given.box[:, None], found.box[None]) ** 4 * found.score
            best, nearest = fit.masked_fill(given.batch[:, None] != found.batch, -1).max(1)
            label, score = found.label[nearest], found.score[nearest] * (best >= 0)
        fields = {"label": label, "box": given.box, "score": score}
        return SceneGraph.batched(fields, found.names, given.ptr)


class Detector(nn.Module, ABC):
    names: Labels
    map_note = ""
    """For the name of features from its map, where the detector's name does not say it all."""

    @abstractmethod
    def detect(self, photos: Sequence[Image.Image]) -> Detections:
        """Every candidate in each RGB photo, unaffected by the other photos."""
