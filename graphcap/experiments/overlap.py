"""Counts the scored images that a model in the chain was trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from graphcap.builder import relation_folder
from graphcap.data.store import Store
from graphcap.formats.records import COCO
from graphcap.runs.folder import is_run
from graphcap.runs.recipe import Recipe
from graphcap.runs.trained_on import read_trained_on


def training_overlap(
    store: Store,
    indices: np.ndarray,
    runs: Sequence[Path],
    recipes: Sequence[Recipe],
) -> tuple[dict[str, int], list[str]]:
    """By model, how many of these images it was trained on, and a note for each that saw any."""
    scored = {store.identities[index] for index in indices}
    seen: dict[str, set] = {}
    for role, folder in (*(("model", run) for run in runs), *_helpers(recipes)):
        seen.setdefault(role, set()).update(scored & read_trained_on(folder))
    notes = [
        f"The {role.replace('_', ' ')} was trained on "
        f"{len(images):,} of these {len(scored):,} images."
        for role, images in seen.items()
        if images
    ]
    foreign = {
        r.detector.model for r in recipes if r.detected and not is_run(Path(r.detector.model))
    }
    if any(source == COCO for source, _ in scored):
        notes += [
            f"{name} does not list its training images. If it was trained on COCO train2017, it "
            "has seen most of val2014."
            for name in sorted(foreign)
        ]
    return {role: len(images) for role, images in seen.items()}, notes


def _helpers(recipes: Sequence[Recipe]) -> Iterator[tuple[str, Path]]:
    for recipe in recipes:
        if recipe.relations.model:
            yield "relation_model", relation_folder(recipe.relations.model)
        if recipe.detected and is_run(Path(recipe.detector.model)):
            yield "detector", Path(recipe.detector.model)
