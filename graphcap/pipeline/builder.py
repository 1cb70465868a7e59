"""From photos to scene graphs: objects, then features, relations and concepts."""

from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import file_digest
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from graphcap.concepts.config import FACTS
from graphcap.concepts.graphs import Keep
from graphcap.concepts.run import ConceptRun
from graphcap.graph.scene_graph import SceneGraph
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import WEIGHTS_FILE, is_run, relation_folder
from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import to_device
from graphcap.vision.config import DetectorConfig, FeatureConfig
from graphcap.vision.detection import Detections, Detector
from graphcap.vision.features import Extractor
from graphcap.vision.stacks import Stacks


class Built(NamedTuple):
    """A batch on the builder's device and, with `features.union`, its feature maps."""

    graph: SceneGraph
    maps: Tensor | None


class GraphBuilder:
    """Follows a `Recipe`. Each model loads when it is first needed.

    Args:
        labels: What an open-vocabulary detector looks for, without prompts or a concept model.
    """

    def __init__(self, recipe: Recipe, device: torch.device, labels: Sequence[str] = ()) -> None:
        self.recipe, self.device, self.labels, self.relations = recipe, device, labels, None
        self._extractors: dict[FeatureConfig, Extractor] = {}
        if recipe.relations.model:
            threshold = recipe.relations.threshold
            changes = {} if threshold is None else {"edges.threshold": threshold}
            folder = relation_folder(recipe.relations.model)
            self.relations = RelationRun.load(folder, device, overrides=changes)

    @torch.no_grad()
    def build(self, photos: Sequence[Image.Image], given: SceneGraph | None = None) -> Built:
        """The graphs of RGB photos: on the objects of a `given` batch, or on the detector's."""
        batch, features, maps = PhotoBatch(self, photos), self.recipe.features, None
        if features.kind == "grid":
            graph = self.extractor(features).grid(batch.maps(features))
        elif given is None:
            limits = self.recipe.detector.min_score, self.recipe.detector.max_objects
            found = batch.detections(self.detector)
            graph = found.best(*limits, drop_duplicates=self.recipe.drops_duplicates)
        else:
            graph = to_device(given, self.device)

        if features.kind == "regions":
            graph = self.extractor(features).regions(graph, batch.maps(features))
            graph.features[~graph.box.any(1)] = 0  # A node without a box shows nothing.
        if features.kind != "none" and features.union:
            maps = self.extractor(features).square(batch.maps(features))

        if self.relations is not None:
            related = self.relations.relate(*batch.relation_inputs(graph), refine=given is None)
            if given is None and self.relations.audit.mostly_unknown(predicted=True):
                self.relations.audit.notes(strict=True, predicted=True)  # Refuses the detector.
            graph = related.replace(features=graph.features)

        if self.concepts is not None:
            is_asked_for = given is None and self.recipe.detector.prompts
            keep: Keep = "labels" if is_asked_for else "likely" if given is None else "objects"
            graph = self.concepts.describe(photos, graph, keep)
        return Built(graph, maps)

    @cached_property
    def concepts(self) -> ConceptRun | None:
        if not (step := self.recipe.concepts).model:
            return None
        kinds = () if step.threshold is None else FACTS
        changes: dict[str, Any] = {f"thresholds.{kind}": step.threshold for kind in kinds}
        changes |= {"model.encoder": step.encoder} if step.encoder else {}
        return ConceptRun.load(step.model, self.device, overrides=changes)

    @property
    def needs_photos(self) -> bool:
        """Whether given objects are not enough."""
        reads_pixels = self.relations is not None and self.relations.uses_pixels
        return reads_pixels or self.recipe.features.kind != "none" or self.concepts is not None

    @cached_property
    def detector(self) -> Detector:
        return self._load_detector(self.recipe.detector)

    def _load_detector(self, config: DetectorConfig) -> Detector:
        from graphcap.detection.run import load_detector  # torchvision takes a second to import.

        labels = self.labels or (self.relations.names.objects if self.relations else ())
        return load_detector(
            config, self.device, self.concepts.classes if self.concepts else labels
        )

    def extractor(self, config: FeatureConfig) -> Extractor:
        """One for all configs that differ only in `union`, or in spelling out a default."""
        config = config.model_copy(update={"union": False})
        if config not in self._extractors:
            new = Extractor(config, self.device)
            spelled_out = config.model_copy(update={"size": new.size, "stride": new.stride})
            self._extractors[config] = self._extractors.setdefault(spelled_out, new)
        return self._extractors[config]

    @cached_property
    def extractor_name(self) -> str:
        return self._name_features(self.recipe, lambda: self.detector)

    @cached_property
    def relation_detector(self) -> Detector:
        """The detector whose feature map the relation model was trained on."""
        assert self.relations is not None
        own, ours = self.relations.recipe.detector, self.recipe.detector
        same = (own.model, own.size) == (ours.model, ours.size)
        return self.detector if same else self._load_detector(own)

    @cached_property
    def relation_features(self) -> FeatureConfig:
        """How to make the features that the relation model was trained on."""
        assert self.relations is not None
        recipe, wanted = self.relations.recipe, self.relations.manifest.extractor
        if self._name_features(recipe, lambda: self.relation_detector) != wanted:
            raise GraphcapError(
                f"The relation model reads features of the kind '{wanted}', which graphcap cannot "
                "make from photos. Prepare its data again, and train it on that."
            )
        return recipe.features

    def _name_features(self, recipe: Recipe, detector: Callable[[], Detector]) -> str:
        """A name that differs wherever the features would."""
        features, model = recipe.features, recipe.detector.model
        if features.kind == "none":
            return "none"
        if features.backbone != "detector":
            return self.extractor(features).name
        if is_run(folder := Path(model)):  # By its weights, since its folder gets copied and moved.
            with (folder / WEIGHTS_FILE).open("rb") as weights:
                model = f"run {file_digest(weights, 'blake2b').hexdigest()[:12]}"
        where = f"at {recipe.detector.size} px{detector().map_note}"
        return f"{features.kind} from the detector {model} {where}"


class PhotoBatch:
    """Some photos, over which none of a builder's networks runs twice."""

    def __init__(self, builder: GraphBuilder, photos: Sequence[Image.Image]) -> None:
        self.builder, self.photos = builder, photos
        self._detections: dict[Detector, Detections] = {}
        self._maps: dict[Extractor, Stacks] = {}

    def detections(self, detector: Detector) -> Detections:
        if detector not in self._detections:
            self._detections[detector] = detector.detect(self.photos)
        return self._detections[detector]

    def maps(self, config: FeatureConfig, for_relations: bool = False) -> Stacks:
        builder = self.builder
        if config.backbone == "detector":
            detector = builder.relation_detector if for_relations else builder.detector
            if (maps := self.detections(detector).maps) is None:
                raise GraphcapError("This detector has no feature map. Set features.backbone.")
            return maps
        if (extractor := builder.extractor(config)) not in self._maps:
            self._maps[extractor] = extractor.maps(self.photos)
        return self._maps[extractor]

    def relation_inputs(self, graph: SceneGraph) -> tuple[SceneGraph, Tensor | None]:
        """The batch with the features, and the maps, that the relation model reads."""
        relations = self.builder.relations
        if relations is None or not relations.uses_pixels:
            return graph.replace(features=graph.box[:, :0]), None
        config = self.builder.relation_features
        extractor, maps = self.builder.extractor(config), self.maps(config, for_relations=True)
        return extractor.regions(graph, maps), extractor.square(maps)
