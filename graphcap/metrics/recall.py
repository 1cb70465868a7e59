"""Relation recall by the standard protocol (Xu et al. 2017; mean recall: Tang et al. 2020)."""

from collections import defaultdict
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


class Recall:
    """Averages over the images that have relations. Mean recall averages over all `predicates`,
    and one that never occurs scores zero.
    """

    def __init__(self, predicates: int) -> None:
        self.predicates, self.images = predicates, 0
        self._recall = {True: np.zeros(len(CUTS)), False: np.zeros(len(CUTS))}
        self._by_predicate: dict[tuple[bool, int], list[np.ndarray]] = defaultdict(list)

    def add(self, gold: GoldGraph, predicted: PredictedGraph) -> None:
        if not len(gold.triplets):
            return
        self.images += 1
        subject, target, predicate = gold.triplets.T
        same_object = pairwise_iou(gold.boxes, predicted.boxes, border=1) >= _MIN_IOU
        same_object &= gold.labels[:, None] == predicted.labels
        for constrained in (True, False):
            pairs, guess = _ranked(predicted, constrained)
            hits = same_object[subject][:, pairs[:, 0]] & same_object[target][:, pairs[:, 1]]
            hits &= predicate[:, None] == guess
            found = np.stack([hits[:, :cut].any(1) for cut in CUTS], axis=1)
            self._recall[constrained] += found.mean(0)
            for kind in np.unique(predicate).tolist():
                self._by_predicate[constrained, kind].append(found[predicate == kind].mean(0))

    def scores(self) -> dict[str, float]:
        """Percentages: `recall_50`, `mean_recall_50`, and each again after `unconstrained_`."""
        result = {}
        for constrained, prefix in ((True, ""), (False, "unconstrained_")):
            rows = [rows for (mode, _), rows in self._by_predicate.items() if mode == constrained]
            mean = sum((np.mean(row, axis=0) for row in rows), np.zeros(len(CUTS)))
            for name, values in (
                ("recall", self._recall[constrained] / max(self.images, 1)),
                ("mean_recall", mean / max(self.predicates, 1)),
            ):
                for cut, value in zip(CUTS, values, strict=True):
                    result[f"{prefix}{name}_{cut}"] = 100 * float(value)
        return result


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
