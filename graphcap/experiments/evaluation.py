"""`evaluate`: the scores of any run on a split of a store."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from graphcap.data.store import Store
from graphcap.distributed import join_launch
from graphcap.experiments.captions import CaptionTest, evaluate_captioner
from graphcap.experiments.overlap import training_overlap
from graphcap.experiments.relations import MODES, evaluate_relations, related_images
from graphcap.metrics.captions import DEFAULT_METRICS, parse_metrics
from graphcap.pipeline import Pipeline
from graphcap.runs.captioning import uses_relations
from graphcap.runs.detection import DetectionRun, with_photos
from graphcap.runs.folder import BUNDLED, read_manifest
from graphcap.runs.recipe import Recipe
from graphcap.runs.relations import RelationRun
from graphcap.settings import Overrides

Data = str | Path | Sequence[str | Path]


def open_stores(data: Data) -> list[Store]:
    return [Store(path) for path in ([data] if isinstance(data, str | Path) else data)]


def run_folder(run: str | Path) -> Path:
    return BUNDLED if str(run) == "bundled" and not Path(run).exists() else Path(run)


def evaluate(
    run: str | Path,
    data: Data,
    split: str = "test",
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    from_photos: bool = False,
    min_objects: int = 0,
    output: str | Path | None = None,
    modes: Sequence[str] = MODES,
    unique_triplets: bool = False,
    detector: str | None = None,
    encoder: str | None = None,
    overrides: Overrides = (),
    device: str | None = None,
) -> dict[str, Any]:
    """Caption metrics, relation recall or a detector's precision, on the papers' scale.

    Args:
        run: A run's folder, or "bundled".
        data: A store. A fused run whose members read different graphs takes one for each.
        from_photos: Caption the split's photos through the whole chain, beside their stored graphs.
        min_objects: Leave out smaller graphs, as Mozes et al. do with 2.
        output: Where to write the captions, in COCO's results format.
        modes: For a relation run, some of "predcls", "sgcls" and "sgdet".
        unique_triplets: Count a repeated gold triplet once. The standard protocol counts each.
    """
    device = join_launch(device)
    folder, stores, names = run_folder(run), open_stores(data), parse_metrics(metrics)
    task, store, runs = read_manifest(folder).task, stores[0], [folder]
    recipes: list[Recipe] = []
    if task == RelationRun.task:
        relations = RelationRun.load(folder, device, overrides=overrides)
        result = evaluate_relations(relations, store, split, modes, unique_triplets, detector)
        indices = related_images(store, split)
        if result.keys() & set(MODES):
            recipes = [relations.recipe.model_copy(update={"detected": True})]
            recipes[0].detector.model = detector or recipes[0].detector.model
    elif task == DetectionRun.task:
        indices = with_photos(store, store.split(split))
        scores = DetectionRun.load(folder, device, overrides=overrides).average_precision(
            store, indices
        )
        result = scores | {"images": len(indices), "notes": []}
    else:
        pipeline = Pipeline(folder, detector, None, encoder, overrides, device)
        test, target = CaptionTest(stores, split), Path(output) if output else None
        result = evaluate_captioner(pipeline, test, names, from_photos, min_objects, target)
        indices, members = test.indices, pipeline.model.members
        runs = [member.folder for member in members if member.folder]
        for member, recipe in zip(members, pipeline.recipes, strict=True):
            if from_photos:
                recipe.detected = recipe.features.kind != "grid"
            else:
                own, _ = test.inputs_of(member)
                recipe = Recipe.resolve(own.manifest.recipe or {}).within(own.root)
            if not uses_relations(member.config):
                recipe.relations.model = None
            recipes.append(recipe)
    overlap, notes = training_overlap(store, indices, runs, recipes)
    result["notes"] += notes
    return result | {"split": split, "training_overlap": overlap}
