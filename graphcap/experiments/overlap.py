"""Counts the scored images that a model in the chain was trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcap.data.store import Store
from graphcap.formats.records import COCO
from graphcap.runs.folder import TRAINED_ON_FILE, is_run, relation_folder, run_folder
from graphcap.runs.recipe import Recipe
from graphcap.runs.seen_images import Overlap, find_overlap
from graphcap.runs.tasks import Measurement


def with_overlap(store: Store, measurement: Measurement) -> dict[str, Any]:
    """The measured values, with the number of images and their `training_overlap`."""
    values, indices, runs, recipes = measurement
    counts, notes = training_overlap(store, indices, runs, recipes)
    notes = [*values.get("notes", ()), *notes]
    return values | {"images": len(indices), "notes": notes, "training_overlap": counts}


def training_overlap(
    store: Store,
    indices: np.ndarray,
    runs: Sequence[Path],
    recipes: Sequence[Recipe],
) -> tuple[dict[str, int | None], list[str]]:
    """By model, how many of these images it was trained on (None if unknown), with notes."""
    scored, folders = list(map(int, indices)), dict[str, dict[Path, None]]()
    for role, folder in (*(("model", run) for run in runs), *_helpers(recipes)):
        folders.setdefault(role, {})[folder] = None
    counts, notes = dict[str, int | None](), []
    for role, members in folders.items():
        overlaps = {folder: find_overlap(folder, store, scored) for folder in members}
        counts[role], own = _count(overlaps, f"The {role.replace('_', ' ')}", len(scored))
        notes += own
    foreign = {
        r.detector.model for r in recipes if r.detected and not is_run(Path(r.detector.model))
    }
    if any(store.identities[index][0] == COCO for index in scored):
        notes += [
            f"{name} does not list its training images. If it was trained on COCO train2017, it "
            "has seen most of val2014."
            for name in sorted(foreign)
        ]
    return counts, notes


def _count(
    overlaps: dict[Path, Overlap | None], model: str, images: int
) -> tuple[int | None, list[str]]:
    known = [overlap for overlap in overlaps.values() if overlap]
    seen = {index for overlap in known for index in overlap.seen}
    doubtful = {index for overlap in known for index in overlap.doubtful} - seen
    namesakes = {index for overlap in known for index in overlap.namesakes} - seen
    notes = [
        f"{model}'s overlap with these images is unknown: {folder / TRAINED_ON_FILE} is missing "
        "or damaged, or was so in the run that it began from."
        for folder, overlap in overlaps.items()
        if not overlap
    ]
    if doubtful:
        notes.append(
            f"{model}'s overlap with these images is unknown: its run lists only ids, and "
            f"{len(doubtful):,} of these have one of them."
        )
    count = None if notes else len(seen)
    if seen:
        notes.append(f"{model} was trained on {len(seen):,} of these {images:,} images.")
    if namesakes:
        notes.append(
            f"{model}'s training images share a name or id with {len(namesakes):,} of these, "
            "which have another shape, photo or captions and do not count as overlap."
        )
    return count, notes


def _helpers(recipes: Sequence[Recipe]) -> Iterator[tuple[str, Path]]:
    for recipe in recipes:
        if recipe.relations.model:
            yield "relation_model", relation_folder(recipe.relations.model)
        if recipe.concepts.model:
            yield "concept_model", run_folder(recipe.concepts.model, "concepts")
        if recipe.detected and is_run(Path(recipe.detector.model)):
            yield "detector", Path(recipe.detector.model)
