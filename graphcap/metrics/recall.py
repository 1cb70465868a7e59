"""Relation recall by the standard protocol (Xu et al. 2017; mean recall: Tang et al. 2020)."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphcap.graph.overlaps import pairwise_iou

CUTS = (20, 50, 100)
_MIN_IOU = 0.5


class GoldGraph(NamedTuple):
    boxes: np.ndarray
    """[objects, 4], xyxy in pixels."""
    labels: np.ndarray
    triplets: np.ndarray
    """[relations, 3]: subject, object, predicate. A repeated row counts each time."""


class PredictedGraph(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    pairs: np.ndarray
    """[pairs, 2]: subject, object."""
    predicates: np.ndarray
    """[pairs, predicates]: probabilities, without a column for "no relation"."""


class Outcome(NamedTuple):
    """For each gold triplet of an image: its predicate, and [2, triplets, CUTS] whether it was
    found, with the graph constraint and then without.
    """

    predicates: np.ndarray
    found: np.ndarray


def match_triplets(gold: GoldGraph, predicted: PredictedGraph) -> Outcome:
    """A prediction finds a triplet if all three labels agree, and both boxes at IoU 0.5."""
    subject, target, predicate = gold.triplets.T
    same_object = pairwise_iou(gold.boxes, predicted.boxes, border=1) >= _MIN_IOU
    same_object &= gold.labels[:, None] == predicted.labels
    found = []
    for constrained in (True, False):
        pairs, guess = _ranked(predicted, constrained)
        hits = same_object[:, pairs[:, 0]][subject] & same_object[:, pairs[:, 1]][target]
        hits &= predicate[:, None] == guess
        found.append(np.stack([hits[:, :cut].any(1) for cut in CUTS], axis=1))
    return Outcome(predicate, np.stack(found))


def recall_scores(outcomes: Iterable[Outcome], predicates: int) -> dict[str, float]:
    """Percentages: `recall_50`, `mean_recall_50`, and each again after `unconstrained_`.

    Recall averages over the images that have relations. Mean recall averages over all
    `predicates`, and one that never occurs scores zero.
    """
    by_image, by_predicate = [], defaultdict(list)
    for kinds, found in (outcome for outcome in outcomes if len(outcome.predicates)):
        by_image.append(found.mean(1))
        for kind in np.unique(kinds).tolist():
            by_predicate[kind].append(found[:, kinds == kind].mean(1))
    means = np.sum([np.mean(rows, 0) for rows in by_predicate.values()], 0) / predicates
    return _named(recall=np.mean(by_image, axis=0), mean_recall=means)


def image_recall(outcome: Outcome) -> dict[str, float]:
    """Of one image that has relations. Mean recall is no mean over images, and is left out."""
    return _named(recall=outcome.found.mean(1))


def _named(**tables: np.ndarray) -> dict[str, float]:
    return {
        f"{prefix}{name}_{cut}": 100 * float(table[mode, place])
        for mode, prefix in enumerate(("", "unconstrained_"))
        for name, table in tables.items()
        for place, cut in enumerate(CUTS)
    }


def _ranked(graph: PredictedGraph, constrained: bool) -> tuple[np.ndarray, np.ndarray]:
    """The best pairs and predicates. The graph constraint allows a pair only its best predicate."""
    confidence = graph.scores[graph.pairs].prod(1, keepdims=True) * graph.predicates
    if constrained:
        rows = np.argsort(-confidence.max(1), kind="stable")[: CUTS[-1]]
        return graph.pairs[rows], graph.predicates[rows].argmax(1)
    flat = -confidence.ravel()
    best = np.argpartition(flat, CUTS[-1])[: CUTS[-1]] if flat.size > CUTS[-1] else flat.argsort()
    rows, predicates = np.divmod(best[np.lexsort((best, flat[best]))], confidence.shape[1])
    return graph.pairs[rows], predicates
