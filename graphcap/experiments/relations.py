"""Scores a relation model: PredCls, and where there are photos SGCls and SGDet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.experiments.analysis import stored_entry
from graphcap.experiments.results import RecallResult
from graphcap.metrics.recall import Outcome, image_recall
from graphcap.pipeline.builder import GraphBuilder, PhotoBatch
from graphcap.relations.evaluation import related_images
from graphcap.relations.run import RelationRun
from graphcap.relations.scoring import RecallJudge
from graphcap.runs.tasks import Measurement
from graphcap.runtime.distributed import map_shared
from graphcap.runtime.errors import unknown_name
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, split_list
from graphcap.vision.photos import load_photo

MODES = ("predcls", "sgcls", "sgdet")
_MIN_SCORE, _MAX_BOXES = 0.01, 64  # MotifNet's.


def evaluate_relations(
    folder: Path,
    stores: Sequence[Store],
    *,
    split: str,
    modes: str | Sequence[str],
    unique_triplets: bool,
    detector: str | None,
    overrides: Overrides,
    device: torch.device,
    **_: Any,
) -> Measurement:
    """PredCls scores at the top level; SGCls and SGDet, over the images with photos, by name."""
    modes = split_list(modes.lower()) if isinstance(modes, str) else modes
    for mode in set(modes) - set(MODES):
        raise unknown_name("mode", mode, MODES)
    run, store = RelationRun.load(folder, device, overrides=overrides), stores[0]
    indices, recipes = related_images(store, split), []
    judge = RecallJudge(store, run.names, unique_triplets)
    rows = {index: stored_entry(store, index) for index in indices.tolist()}
    result: dict[str, Any] = {"images": len(indices), "notes": [], "rows": list(rows.values())}

    def scores(images: Sequence[int], outcomes: Sequence[Outcome], prefix: str) -> dict[str, float]:
        for index, outcome in zip(images, outcomes, strict=True):
            rows[index] |= {prefix + key: value for key, value in image_recall(outcome).items()}
        return judge.scores(outcomes)

    if "predcls" in modes:
        run.check_store(store, indices)
        result |= scores(list(rows), run.predcls(store, indices, judge), "")
        result["notes"] += run.audit.report()
    if from_photos := [mode for mode in MODES[1:] if mode in modes]:
        if pictured := [index for index in rows if store.photos[index]]:
            found = _from_photos(run, store, pictured, from_photos, judge, detector)
            for mode, own in zip(from_photos, zip(*found, strict=True), strict=True):
                result[mode] = RecallResult(scores(pictured, own, f"{mode}_"), images=len(own))
            result["notes"] += run.audit.report(predicted=True)
            recipes = [run.recipe.on_photos().with_detector(detector)]
        else:
            result["notes"].append("SGCls and SGDet need photos, which `prepare --images` adds.")
    result["repeated_triplets"] = "once" if unique_triplets else "each"
    return Measurement(result, indices, [folder], recipes)


def _from_photos(
    run: RelationRun,
    store: Store,
    indices: list[int],
    modes: list[str],
    judge: RecallJudge,
    detector: str | None,
) -> list[list[Outcome]]:
    """For each image, in each mode."""
    builder = GraphBuilder(run.recipe.with_detector(detector).without_relations(), run.device)
    builder.relations = run

    def outcomes(index: int) -> Iterator[Outcome]:
        photo = PhotoBatch(builder, [load_photo(store.photo(index))])
        gold = read_batch(store, [index], features=False).to(run.device)
        found = photo.detections(builder.detector)
        for given in (mode == "sgcls" for mode in modes):
            objects = found.classify(gold) if given else found.best(_MIN_SCORE, _MAX_BOXES)
            run.audit.add(objects)
            predicted = run.predict(*photo.relation_inputs(objects), refine=True)
            yield from judge.outcomes(
                np.array([index]), gold, *predicted, overlapping_only=not given
            )

    def work(share: np.ndarray) -> list[list[Outcome]]:
        return [list(outcomes(index)) for index in track(share, "SGCls and SGDet", len(share))]

    return map_shared(work, np.array(indices))
