"""`evaluate`: the scores of any run on a split of a store."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest, evaluate_captioner
from graphcap.experiments.overlap import with_overlap
from graphcap.experiments.relations import MODES
from graphcap.experiments.results import EvaluationResult
from graphcap.metrics.captions import DEFAULT_METRICS, with_graph_origin
from graphcap.metrics.per_image import write_rows
from graphcap.metrics.registry import Metric, Metrics, find_metrics
from graphcap.pipeline import Pipeline
from graphcap.runs.folder import read_manifest, run_folder
from graphcap.runs.plug_ins import plug_ins
from graphcap.runs.recipe import Recipe
from graphcap.runs.sources import plug_in_files
from graphcap.runs.tasks import CAPTIONING, FUSION, Measurement, find_part
from graphcap.runtime.distributed import is_first, sharing_work
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import output_file, write_json
from graphcap.runtime.settings import Overrides, parse_overrides

Data = str | Path | Sequence[str | Path]


def open_stores(data: Data) -> list[Store]:
    return [Store(path) for path in ([data] if isinstance(data, str | Path) else data)]


@isolated()
def evaluate(
    run: str | Path,
    data: Data,
    split: str = "test",
    metrics: Metrics = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
    from_photos: bool = False,
    min_objects: int = 0,
    output: str | Path | None = None,
    per_image: str | Path | None = None,
    modes: str | Sequence[str] = MODES,
    unique_triplets: bool = False,
    detector: str | None = None,
    encoder: Any = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> EvaluationResult:
    """Caption metrics, relation recall or a detector's precision, on the papers' scale.

    Args:
        run: A run's folder, or "bundled".
        data: A store. A fused run whose members read different graphs takes one for each.
        metrics: Names as `--metrics` takes them, or functions.
        from_photos: Caption the split's photos through the whole chain, beside their stored graphs.
        min_objects: Leave out smaller graphs, as Mozes et al. do with 2.
        output: Where to write the captions, in COCO's results format.
        per_image: Where to write each image's caption, references, scores and invented objects,
            as JSON or, by its suffix, CSV.
        overwrite: Replace those files if they exist.
        modes: For a relation run, some of "predcls", "sgcls" and "sgdet".
        unique_triplets: Count a repeated gold triplet once. The standard protocol counts each.
        frequencies: The images that give CIDEr-D's document frequencies: "scored", the whole
            "split" or "train". "auto" is the first of these that has 100 images.
    """
    with sharing_work(device) as chosen, ExitStack() as stack:
        folder, stores = run_folder(run), open_stores(data)
        task, metrics = read_manifest(folder).task, find_metrics(metrics)
        overrides, files = (
            parse_overrides(overrides),
            {"--output": output, "--per-image": per_image},
        )
        paths = {flag: Path(file) for flag, file in files.items() if file}
        if paths and task not in (CAPTIONING, FUSION):
            raise GraphcapError(
                f"{folder} is a {task} run, which writes no captions. Drop {' and '.join(paths)}."
            )
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise GraphcapError(f"Give {' and '.join(paths)} different files.")
        code = plug_in_files(encoder, [m.name for m in metrics], *plug_ins(overrides).values())
        inputs = [detector, *code, *(stores[0].photos if from_photos else ())]
        drafts = {
            flag: stack.enter_context(output_file(path, overwrite=overwrite, inputs=inputs))
            for flag, path in paths.items()
            if is_first()
        }
        measurement = find_part(task, "evaluate")(
            folder,
            stores,
            split=split,
            metrics=metrics,
            frequencies=frequencies,
            from_photos=from_photos,
            min_objects=min_objects,
            modes=modes,
            unique_triplets=unique_triplets,
            detector=detector,
            encoder=encoder,
            overrides=overrides,
            device=chosen,
        )
        outputs = measurement.values.pop("outputs", None)
        result = EvaluationResult(with_overlap(stores[0], measurement), split=split)
        if "--output" in drafts:
            write_json(drafts["--output"], outputs.results(), indent=1)
        if "--per-image" in drafts:
            write_rows(drafts["--per-image"], outputs.rows)
    return result


def evaluate_captions(
    folder: Path,
    stores: Sequence[Store],
    *,
    split: str,
    metrics: list[Metric],
    frequencies: str,
    from_photos: bool,
    min_objects: int,
    detector: str | None,
    encoder: Any,
    overrides: dict[str, Any],
    device: torch.device,
    **_: Any,
) -> Measurement:
    pipeline = Pipeline(folder, detector, encoder=encoder, overrides=overrides, device=str(device))
    test = CaptionTest(stores, split, frequencies)
    result = evaluate_captioner(
        pipeline, test, metrics, from_photos=from_photos, min_objects=min_objects
    )
    recipes = pipeline.recipes if from_photos else None
    return caption_measurement(result, pipeline.model, test, recipes)


def stored_recipe(config: CaptioningConfig, store: Store) -> Recipe:
    """The steps that made what a captioner reads of a store's graphs."""
    return _as_read(Recipe.recorded(store.manifest.recipe, store.root), config)


def _as_read(recipe: Recipe, config: CaptioningConfig) -> Recipe:
    return recipe if config.uses_relations() else recipe.without_relations()


def caption_measurement(
    values: dict[str, Any],
    model: Ensemble,
    test: CaptionTest,
    photo_recipes: Sequence[Recipe] | None = None,
) -> Measurement:
    """Made on the stored graphs, or on those that each member's recipe builds from photos."""
    if photo_recipes is None:
        recipes = [stored_recipe(run.config, test.inputs_of(run)[0]) for run in model.members]
    else:
        recipes = [
            _as_read(recipe.on_photos(), run.config)
            for run, recipe in zip(model.members, photo_recipes, strict=True)
        ]
    runs = [run.folder for run in model.members if run.folder]
    values = with_graph_origin(values, from_captions=test.from_captions)
    return Measurement(values, test.indices, runs, recipes)
