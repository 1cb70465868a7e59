"""Scores a relation model: PredCls, and where there are photos SGCls and SGDet."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.metrics.recall import Outcome
from graphcap.pipeline.builder import GraphBuilder, PhotoBatch
from graphcap.relations.run import RelationRun
from graphcap.relations.scoring import RecallJudge
from graphcap.runtime.distributed import map_shared
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.progress import track
from graphcap.vision.photos import load_photo

MODES = ("predcls", "sgcls", "sgdet")
_MIN_SCORE, _MAX_BOXES = 0.01, 64  # MotifNet's.


def related_images(store: Store, split: str) -> np.ndarray:
    indices = store.split(split)
    if not len(indices := indices[store.lengths("edge_type")[indices] > 0]):
        raise GraphcapError(
            f"{store.root} has no relations in its {split} split. Choose another --split or store."
        )
    return indices


def evaluate_relations(
    run: RelationRun,
    store: Store,
    split: str,
    modes: Sequence[str] = MODES,
    unique: bool = False,
    detector: str | None = None,
) -> dict[str, Any]:
    """PredCls scores at the top level; SGCls and SGDet, over the images with photos, by name."""
    for mode in set(modes) - set(MODES):
        raise unknown_name("mode", mode, MODES)
    indices = related_images(store, split)
    result: dict[str, Any] = {"images": len(indices)}
    notes = []
    if "predcls" in modes:
        run.check_store(store, indices)
        result |= run.predcls(store, indices, unique)
        notes += run.audit.report()
    pictured = [index for index in indices if store.photos[index]]
    if from_photos := [mode for mode in MODES[1:] if mode in modes]:
        if pictured:
            result |= _from_photos(run, store, pictured, from_photos, unique, detector)
            notes += run.audit.report(predicted=True)
        else:
            notes.append("SGCls and SGDet need photos, which `prepare --images` adds.")
    return result | {"repeated_triplets": "once" if unique else "each", "notes": notes}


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
    return {mode: judge.scores(own) | {"images": len(indices)} for mode, own in by_mode}
