"""What `evaluate` does for a captioner, and what a score on a split was measured on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest, evaluate_captioner
from graphcap.metrics.captions import with_graph_origin
from graphcap.metrics.registry import Metric
from graphcap.pipeline import Pipeline
from graphcap.runs.recipe import Recipe
from graphcap.runs.tasks import Measurement

Data = str | Path | Sequence[str | Path]


def open_stores(data: Data) -> list[Store]:
    return [Store(path) for path in ([data] if isinstance(data, str | Path) else data)]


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
