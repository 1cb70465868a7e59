"""Which models `prepare` has to run, and the recipe that a store records afterwards."""

from collections.abc import Sequence

from graphcap.data.store import Store
from graphcap.preparation.config import PrepareConfig
from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.config import SURE


def inherited_recipe(stores: Sequence[Store]) -> Recipe | None:
    for store in stores:
        if store.manifest.recipe:
            return Recipe.recorded(store.manifest.recipe, store.root)
    return None


def steps_to_run(
    config: PrepareConfig,
    earlier: Recipe | None,
    *,
    has_photos: bool,
    has_objects: bool,
    has_boxes: bool,
    has_features: bool,
) -> Recipe | None:
    """Photos bring features of boxes, and objects too where the files have none."""
    features, asked = config.features, bool(config.features.model_fields_set)
    detected = config.boxes == "detected" or (has_photos and not has_objects)
    concepts = config.concepts.model
    if config.detector.prompts and not detected:
        raise GraphcapError("Prompts need a detector: --detector google/owlvit-base-patch32.")
    if not has_photos:
        if detected or concepts or (asked and features.kind != "none"):
            raise GraphcapError(
                "Detections, concepts and features come from photos. Add --images FOLDER."
            )
        features = features.model_copy(update={"kind": "none"})
    elif not (detected or has_boxes or asked):
        features = features.model_copy(update={"kind": "none"})
    elif has_features and not asked:
        # A store's features are completed by its own extractor. Those from files stay as they are.
        features = (earlier or Recipe()).features
    if not (detected or features.kind != "none" or config.relations.model or concepts):
        return None
    needs_boxes = features.kind == "regions" or (config.relations.model and features.kind != "grid")
    if needs_boxes and not (detected or has_boxes):
        raise GraphcapError(
            "Region features and predicted relations need boxes, and these graphs have none. Do "
            "without them, or give --graphs with boxes."
        )
    reuses_detector = earlier and not detected and not config.detector.model_fields_set
    detector = earlier.detector if earlier and reuses_detector else config.detector
    if detected and concepts and "min_score" not in detector.model_fields_set:
        detector = detector.model_copy(update={"min_score": SURE})
    if detected and detector.min_score and detector.drop_duplicates is None:
        # A threshold asks for the photo's objects. Without one, the papers' regions are wanted.
        detector = detector.model_copy(update={"drop_duplicates": True})
    return Recipe(
        detected=detected and features.kind != "grid",
        detector=detector,
        features=features,
        relations=config.relations,
        concepts=config.concepts,
    )
