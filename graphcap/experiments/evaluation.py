"""`evaluate`: the scores of any run on a split of a store."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.detection.run import DetectionRun, with_photos
from graphcap.experiments.captions import CaptionTest, evaluate_captioner
from graphcap.experiments.overlap import training_overlap
from graphcap.experiments.relations import MODES, evaluate_relations, related_images
from graphcap.metrics.captions import DEFAULT_METRICS, parse_metrics
from graphcap.pipeline import Pipeline
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import read_manifest, run_folder
from graphcap.runs.recipe import Recipe
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.distributed import is_first, join_launch
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import output_file
from graphcap.runtime.settings import Overrides

Data = str | Path | Sequence[str | Path]


def open_stores(data: Data) -> list[Store]:
    return [Store(path) for path in ([data] if isinstance(data, str | Path) else data)]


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
    *,
    overwrite: bool = False,
    frequencies: str = "auto",
) -> dict[str, Any]:
    """Caption metrics, relation recall or a detector's precision, on the papers' scale.

    Args:
        run: A run's folder, or "bundled".
        data: A store. A fused run whose members read different graphs takes one for each.
        from_photos: Caption the split's photos through the whole chain, beside their stored graphs.
        min_objects: Leave out smaller graphs, as Mozes et al. do with 2.
        output: Where to write the captions, in COCO's results format.
        overwrite: Replace `output` if it exists.
        modes: For a relation run, some of "predcls", "sgcls" and "sgdet".
        unique_triplets: Count a repeated gold triplet once. The standard protocol counts each.
        frequencies: The images that give CIDEr-D's document frequencies: "scored", the whole
            "split" or "train". "auto" is the first of these that has 100 images.
    """
    device = join_launch(device)
    folder, stores, names = run_folder(run), open_stores(data), parse_metrics(metrics)
    task, store = read_manifest(folder).task, stores[0]
    if output and task in (RelationRun.task, DetectionRun.task):
        raise GraphcapError(f"{folder} is a {task} run, which writes no captions. Drop --output.")
    recipes: list[Recipe] = []
    overlap: Mapping[str, int | None]
    if task == RelationRun.task:
        relations = RelationRun.load(folder, device, overrides=overrides)
        result = evaluate_relations(relations, store, split, modes, unique_triplets, detector)
        indices = related_images(store, split)
        if result.keys() & set(MODES):
            recipes = [relations.recipe.on_photos().with_detector(detector)]
    elif task == DetectionRun.task:
        indices = with_photos(store, store.split(split))
        scores = DetectionRun.load(folder, device, overrides=overrides).average_precision(
            store, indices
        )
        result = scores | {"images": len(indices), "notes": []}
    else:
        photos = store.photos if from_photos else []
        inputs = [detector, *plug_in_files(encoder), *photos]
        with (
            output_file(Path(output), overwrite=overwrite, inputs=inputs)
            if output and is_first()
            else nullcontext()
        ) as draft:
            pipeline = Pipeline(folder, detector, None, encoder, overrides, device)
            test = CaptionTest(stores, split, frequencies)
            result = evaluate_captioner(pipeline, test, names, from_photos, min_objects, draft)
            overlap, notes = captioner_overlap(
                pipeline.model, test, pipeline.recipes if from_photos else None
            )
        return result | {
            "split": split,
            "training_overlap": overlap,
            "notes": result["notes"] + notes,
        }
    overlap, notes = training_overlap(store, indices, [folder], recipes)
    result["notes"] += notes
    return result | {"split": split, "training_overlap": overlap}


def stored_recipe(config: CaptioningConfig, store: Store) -> Recipe:
    """The steps that made what a captioner reads of a store's graphs."""
    return _as_read(Recipe.recorded(store.manifest.recipe, store.root), config)


def _as_read(recipe: Recipe, config: CaptioningConfig) -> Recipe:
    return recipe if config.uses_relations() else recipe.without_relations()


def captioner_overlap(
    model: Ensemble, test: CaptionTest, photo_recipes: Sequence[Recipe] | None = None
) -> tuple[Mapping[str, int | None], list[str]]:
    """`training_overlap` on the stored graphs, or on those that each member's recipe builds."""
    if photo_recipes is None:
        recipes = [stored_recipe(run.config, test.inputs_of(run)[0]) for run in model.members]
    else:
        recipes = [
            _as_read(recipe.on_photos(), run.config)
            for run, recipe in zip(model.members, photo_recipes, strict=True)
        ]
    runs = [run.folder for run in model.members if run.folder]
    return training_overlap(test.store, test.indices, runs, recipes)
