"""What a `Pipeline` gives for one image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from graphcap.captioning.generation import Candidate
from graphcap.formats.records import ImageId, ImageRecord
from graphcap.formats.results import image_entry
from graphcap.graph.pruning import Pruning, prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.photos import Photo


@dataclass
class Batches:
    """A batch for each member of a model. Its graphs are only made if one is asked for."""

    batches: Sequence[SceneGraph]

    @cached_property
    def images(self) -> list[tuple[SceneGraph, ...]]:
        return list(zip(*(batch.unbatch() for batch in self.batches), strict=True))


@dataclass
class GraphsOf(Sequence[SceneGraph]):
    """Each member's graph of the image at `place`."""

    source: Batches
    place: int

    def __len__(self) -> int:
        return len(self.source.batches)

    def __getitem__(self, member: Any) -> Any:
        return self.source.images[self.place][member]


@dataclass
class Result:
    """One image's graph and captions. A graph without objects has no caption of any kind.

    Attributes:
        caption: The search's best, or "".
        log_prob: log p(caption | graph), the end of the caption included.
        candidates: With `n_best`, the best (caption, log_prob) pairs. The first is `caption`.
        samples: With `samples`, the pairs that were drawn.
        given: With `given`, a pair for each of those captions.
        error: Why the photo could not be read.
        inputs: The graph that each member of the model read, before pruning.
        files: The graph files that were joined to make it.
    """

    record: ImageRecord = field(repr=False)
    caption: str = ""
    log_prob: float | None = None
    candidates: Sequence[Candidate] = ()
    samples: Sequence[Candidate] = ()
    given: Sequence[Candidate] = ()
    error: str | None = None
    photo: Photo | None = field(default=None, repr=False)
    inputs: Sequence[SceneGraph] = field(default=(), repr=False)
    pruning: Pruning | None = field(default=None, repr=False)
    files: Sequence[Path] = field(default=(), repr=False)

    @cached_property
    def graph(self) -> SceneGraph:
        """The graph of a photo or a file as the model prunes it, or the one that was given."""
        graph = self.inputs[0] if self.inputs else SceneGraph()
        return prune(graph, self.pruning) if self.pruning else graph

    @property
    def is_photo(self) -> bool:
        return self.photo is not None

    @property
    def image_id(self) -> ImageId:
        return self.record.image_id

    @property
    def name(self) -> str:
        return str(self.record.file_name if self.is_photo else self.image_id)

    def entry(self, lists: Sequence[str] = ()) -> dict[str, Any]:
        """In COCO's results format, with those of "candidates", "samples" and "given" listed."""
        name, coco_id = self.record.file_name, self.record.coco_id
        entry = image_entry(self.image_id, file_name=name, coco_id=coco_id, caption=self.caption)
        if self.is_photo:
            entry["file_name"] = name
        if lists:
            entry["log_prob"] = _rounded(self.log_prob)
        for key in lists:
            pairs = getattr(self, key)
            entry[key] = [{"caption": text, "log_prob": _rounded(value)} for text, value in pairs]
        return entry

    def without_graph(self) -> "Result":
        """For keeping many results, since a graph may hold region features."""
        return replace(self, inputs=())


def _rounded(log_prob: float | None) -> float | None:
    """JSON has no infinity."""
    return None if log_prob is None or math.isinf(log_prob) else round(log_prob, 4)
