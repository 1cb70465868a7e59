"""From photos to scene graphs: objects, then features, then relations."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs.detection import load_detector
from graphcap.runs.folder import BUNDLED, WEIGHTS_FILE, is_run
from graphcap.runs.recipe import RELATIONS_FOLDER, Recipe
from graphcap.runs.relations import RelationRun
from graphcap.vision.config import FeatureConfig
from graphcap.vision.detection import Detection, Detector
from graphcap.vision.features import Extractor


class Built(NamedTuple):
    graph: SceneGraph
    feature_map: Tensor | None


def relation_folder(name: str) -> Path:
    return BUNDLED / RELATIONS_FOLDER if name == "bundled" else Path(name)


class GraphBuilder:
    """Follows a `Recipe`. Each model loads when it is first needed."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device, self.relations = recipe, device, None
        self._extractors: dict[str, Extractor] = {}
        if recipe.relations.model:
            threshold = recipe.relations.threshold
            changes = {} if threshold is None else {"edges.threshold": threshold}
            folder = relation_folder(recipe.relations.model)
            self.relations = RelationRun.load(folder, device, overrides=changes)

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self.recipe.detector, self.device)

    @cached_property
    def _relation_detector(self) -> Detector:
        """The detector whose feature map the relation model was trained on."""
        assert self.relations is not None
        own, ours = self.relations.recipe.detector, self.recipe.detector
        same = (own.model, own.size) == (ours.model, ours.size)
        return self.detector if same else load_detector(own, self.device)

    @property
    def extractor_name(self) -> str:
        """A detector run is named by its weights, since its folder gets copied and moved."""
        detector = self.recipe.detector.model_copy()
        if is_run(folder := Path(detector.model)):
            with (folder / WEIGHTS_FILE).open("rb") as weights:
                detector.model = f"run {file_digest(weights, 'blake2b').hexdigest()[:12]}"
        return self.recipe.features.extractor(detector)

    @property
    def needs_photos(self) -> bool:
        """Whether given objects are not enough."""
        return self.recipe.features.kind != "none" or bool(
            self.relations and self.relations.uses_pixels
        )

    @torch.no_grad()
    def build(
        self, photos: Sequence[Image.Image], given: Sequence[SceneGraph] | None = None
    ) -> list[Built]:
        """A graph for each RGB photo: on `given` objects, or else on the detector's."""
        batch, features = _Batch(self, photos), self.recipe.features
        if given is not None:
            graphs = [graph.to(self.device) for graph in given]
        elif features.kind == "grid":
            graphs = [SceneGraph()] * len(photos)
        else:
            limits = self.recipe.detector.min_score, self.recipe.detector.max_objects
            graphs = [found.best(*limits) for found in batch.detections(self.detector)]
        maps: list[Tensor | None] = [None] * len(graphs)
        if features.kind != "none":
            graphs, own_maps = batch.with_features(graphs, features, for_relations=False)
            maps = list(own_maps) if features.union else maps
        if self.relations is not None:
            graphs = self._relate(batch, graphs, refine=given is None)
        return list(map(Built, graphs, maps))

    def relation_inputs(
        self, photos: Sequence[Image.Image], graphs: Sequence[SceneGraph]
    ) -> tuple[SceneGraph, Tensor | None]:
        """A batch with the features and maps that the relation model reads."""
        graphs, maps = self._relation_inputs(_Batch(self, photos), graphs)
        return SceneGraph.collate(graphs), maps

    def _relation_inputs(
        self, batch: "_Batch", graphs: Sequence[SceneGraph]
    ) -> tuple[list[SceneGraph], Tensor | None]:
        if self.relations is None or not self.relations.uses_pixels:
            return [graph.replace(features=graph.box[:, :0]) for graph in graphs], None
        config = self.relations.recipe.features
        featured, maps = batch.with_features(graphs, config, for_relations=True)
        return featured, torch.stack(maps)

    def _relate(self, batch: "_Batch", graphs: list[SceneGraph], refine: bool) -> list[SceneGraph]:
        assert self.relations is not None
        related = self.relations.relate_each(*self._relation_inputs(batch, graphs), refine)
        self.relations.audit.check(predicted=refine)
        return [
            new.replace(features=old.features) for new, old in zip(related, graphs, strict=True)
        ]

    def extractor(self, config: FeatureConfig) -> Extractor:
        key = config.model_dump_json(exclude={"union"})
        if key not in self._extractors:
            self._extractors[key] = Extractor(config, self.device)
        return self._extractors[key]


class _Batch:
    """Some photos, over which no network runs twice."""

    def __init__(self, builder: GraphBuilder, photos: Sequence[Image.Image]) -> None:
        self.builder, self.photos = builder, photos
        self._detections: dict[Detector, list[Detection]] = {}
        self._maps: dict[tuple[Extractor, Detector | None], list[Tensor]] = {}

    def detections(self, detector: Detector) -> list[Detection]:
        if detector not in self._detections:
            self._detections[detector] = detector.detect(self.photos)
        return self._detections[detector]

    def with_features(
        self, graphs: Sequence[SceneGraph], config: FeatureConfig, for_relations: bool
    ) -> tuple[list[SceneGraph], list[Tensor]]:
        extractor, detector = self.builder.extractor(config), None
        if config.backbone == "detector":
            detector = self.builder._relation_detector if for_relations else self.builder.detector
        if (extractor, detector) not in self._maps:
            detections = self.detections(detector) if detector else []
            self._maps[extractor, detector] = extractor.maps(self.photos, detections)
        maps = self._maps[extractor, detector]
        return list(map(extractor.nodes, graphs, maps)), list(map(extractor.square, maps))
