"""Scores a relation model: PredCls, and where there are photos SGCls and SGDet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.experiments.results import RecallResult
from graphcap.metrics.recall import Outcome
from graphcap.pipeline.builder import GraphBuilder, PhotoBatch
from graphcap.relations.evaluation import evaluate_predcls, related_images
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
    result: dict[str, Any] = {"images": len(indices), "notes": []}
    if "predcls" in modes:
        result |= evaluate_predcls(run, store, indices, unique=unique_triplets)
    if from_photos := [mode for mode in MODES[1:] if mode in modes]:
        if pictured := [index for index in indices if store.photos[index]]:
            result |= _from_photos(run, store, pictured, from_photos, unique_triplets, detector)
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
    unique: bool,
    detector: str | None,
) -> dict[str, Any]:
    builder = GraphBuilder(run.recipe.with_detector(detector).without_relations(), run.device)
    builder.relations = run
    judge = RecallJudge(store, run.names, unique)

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

    by_mode = zip(modes, zip(*map_shared(work, np.array(indices)), strict=True), strict=True)
    return {mode: RecallResult(judge.scores(own), images=len(indices)) for mode, own in by_mode}
