"""A trained concept model."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import compress

import torch
from PIL import Image
from torch import Tensor

from graphcap.concepts.config import ConceptConfig
from graphcap.concepts.graphs import Keep, enriched
from graphcap.concepts.model import ConceptModel, Sight
from graphcap.graph.labels import Labels, translation
from graphcap.graph.scene_graph import SceneGraph
from graphcap.parsing.things import Nouns
from graphcap.runs.base import Run
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import to_device
from graphcap.vision.siglip import PhotoEncoder


class ConceptRun(Run[ConceptConfig, ConceptModel]):
    """`ConceptRun.load("bundled").describe(photos, objects)`."""

    task = "concepts"
    config_type = ConceptConfig

    def build(self) -> None:
        self.model = ConceptModel(self.config.model, self.names, self.manifest.feature_width)

    @cached_property
    def encoder(self) -> PhotoEncoder:
        return PhotoEncoder(self.config.model.encoder, self.config.model.precision, self.device)

    @property
    def classes(self) -> list[str]:
        """The labels that had boxes in training."""
        return list(compress(self.names.objects, self.model.is_class.tolist()))

    def describe(
        self, photos: Sequence[Image.Image], objects: SceneGraph, keep: Keep = "likely"
    ) -> SceneGraph:
        """The graphs of RGB photos, from a batch of their objects, on the model's device."""
        objects = to_device(objects, self.device)
        vectors, regions = self.encoder(photos, objects)
        if vectors.size(1) != self.manifest.feature_width:
            raise GraphcapError(f"{self.folder} was trained on another encoder than this one.")
        return self.describe_vectors(
            objects, vectors, regions, torch.zeros_like(vectors[:, 0]), keep
        )

    @torch.no_grad()
    def describe_vectors(
        self,
        objects: SceneGraph,
        photo: Tensor,
        region: Tensor,
        imagined: Tensor,
        keep: Keep,
        strictness: float = 1.0,
    ) -> SceneGraph:
        """As `describe`, from the fields of a `Sight`, and with the thresholds times a factor."""
        objects = objects.unified()
        kinds = objects.label.new_tensor(_kinds(objects.names.objects, self.names.objects))
        kind = self.model.kind[kinds[objects.label]]
        sight = Sight(photo, imagined, objects.batch, kind, objects.box, region)
        given = objects.relabel(_union(self.names, objects.names))
        return enriched(self.model, given, sight, self.config.thresholds.times(strictness), keep)


@lru_cache(maxsize=8)
def _kinds(labels: tuple[str, ...], known: tuple[str, ...]) -> list[int]:
    nouns = Nouns(labels)
    return translation(tuple(nouns[label].sort for label in labels), known)


@lru_cache(maxsize=8)
def _union(*many: Labels) -> Labels:
    return Labels.union(many)
