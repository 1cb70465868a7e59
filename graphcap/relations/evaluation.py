"""Tunes a relation model on a store's gold objects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.relations.objective import Coverage, gold_counts
from graphcap.relations.run import RelationRun
from graphcap.runs.sweep import TENTHS, Measure, Trial, save_best, saved_value, sweep
from graphcap.runs.tasks import Measurement
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Overrides


def related_images(store: Store, split: str) -> np.ndarray:
    indices = store.split(split)
    if not len(indices := indices[store.lengths("edge_type")[indices] > 0]):
        raise GraphcapError(
            f"{store.root} has no relations in its {split} split. Choose another --split or store."
        )
    return indices


def tune_threshold(
    folder: Path,
    stores: Sequence[Store],
    *,
    values: Sequence[float],
    overrides: Overrides,
    device: str | None,
    **_: Any,
) -> Measurement:
    setting, indices = "edges.threshold", related_images(stores[0], "val")
    current = saved_value(folder, setting, overrides)
    f1 = _edge_f1(RelationRun.load(folder, device, overrides=overrides), stores[0], indices)
    result = sweep(setting, [*(values or TENTHS[1:-1]), current], current, f1)
    return Measurement(save_best(folder, result), indices, [folder])


def _edge_f1(run: RelationRun, store: Store, indices: np.ndarray) -> Measure:
    """By threshold, the F1 of the edges between gold objects, over what the annotators judged."""
    run.check_store(store, indices)
    coverage, confidences, hits, owners = Coverage(store, run.names), [], [], []
    wanted = np.zeros(len(indices))
    for part, graph, maps in run.stored_batches(store, indices):
        _, pairs, probabilities = run.predict(graph, maps)
        graph = graph.relabel(run.names)
        gold, judged = gold_counts(graph, pairs) > 0, coverage.of_nodes(graph, part)[pairs[0]]
        predicate, _, pair_confidence = run.edges(probabilities * judged)
        counted = judged.gather(1, predicate)
        confidences.append(pair_confidence[counted])
        hits.append(gold.gather(1, predicate)[counted])
        image = np.searchsorted(indices, part)[graph.batch.cpu().numpy()]
        owners.append(image[pairs[0].cpu().numpy()].repeat(counted.sum(1).cpu().numpy()))
        # Of a very large graph, `pairs` are only the best, and may lack some gold ones.
        related = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]].unique(dim=1)
        triplets = gold_counts(graph, related).count_nonzero(1).cpu().numpy()
        wanted += np.bincount(image[related[0].cpu().numpy()], triplets, len(indices))
    confidence, hit = (torch.cat(parts).cpu().numpy() for parts in (confidences, hits))
    owner = np.concatenate(owners)

    def f1(threshold: float) -> Trial:
        kept = confidence >= threshold
        right = 200 * np.bincount(owner[kept & hit], minlength=len(indices))
        total = np.bincount(owner[kept], minlength=len(indices)) + wanted
        score = float(right.sum() / max(total.sum(), 1))
        # A ratio of sums, linearised so that its images' shares average to it.
        return Trial("f1", score, score + (right - score * total) / max(total.mean(), 1e-9))

    return f1
