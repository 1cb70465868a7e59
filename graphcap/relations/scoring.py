"""Compares a relation model's predictions with a store's gold graphs, by name."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from graphcap.data.store import Store
from graphcap.graph.geometry import overlap
from graphcap.graph.labels import UNKNOWN, Labels, distinct, translation
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.recall import (
    GoldGraph,
    Outcome,
    PredictedGraph,
    match_triplets,
    recall_scores,
)


class RecallJudge:
    def __init__(self, store: Store, names: Labels, unique: bool = False) -> None:
        """`unique` counts a repeated gold triplet once; the standard protocol counts each."""
        self.unique, self.objects = unique, distinct((UNKNOWN, *store.names.objects))
        self.sizes = np.stack([store.column("width"), store.column("height")] * 2, axis=1)
        # A gold predicate that the model lacks keeps a number of its own, and is never found.
        predicates = distinct((*names.predicates[1:], *store.names.predicates))
        self.predicate_of = np.array(translation(store.names.predicates, predicates))

    def outcomes(
        self,
        indices: np.ndarray,
        gold: SceneGraph,
        found: SceneGraph,
        pairs: Tensor,
        probabilities: Tensor,
        overlapping_only: bool = False,
    ) -> Iterator[Outcome]:
        """For each image of a batch, given as `RelationRun.predict` returns it."""
        if overlapping_only and (touching := overlap(*found.box[pairs]) > 0).any():
            pairs, probabilities = pairs[:, touching], probabilities[touching]
        triplets = torch.stack([*gold.edge_index, gold.edge_type], dim=1).cpu().numpy()
        triplets = triplets.repeat(1 if self.unique else gold.edge_count.cpu().numpy(), axis=0)
        triplets[:, 2] = self.predicate_of[triplets[:, 2]]
        all_pairs, table = pairs.T.cpu().numpy(), probabilities[:, 1:].cpu().numpy()
        graphs = zip(self._nodes(gold, indices), self._nodes(found, indices), strict=True)
        for (gold_boxes, gold_labels, _, start, end), found_nodes in graphs:
            boxes, labels, scores, first, last = found_nodes
            own = triplets[(start <= triplets[:, 0]) & (triplets[:, 0] < end)] - [start, start, 0]
            rows = slice(*np.searchsorted(all_pairs[:, 0], [first, last]))
            predicted = PredictedGraph(boxes, labels, scores, all_pairs[rows] - first, table[rows])
            yield match_triplets(GoldGraph(gold_boxes, gold_labels, own), predicted)

    def scores(self, outcomes: Iterable[Outcome]) -> dict[str, float]:
        return recall_scores(outcomes, len(self.predicate_of))

    def _nodes(self, graph: SceneGraph, indices: np.ndarray) -> Iterator[tuple]:
        """For each graph: boxes in pixels, labels by the store's names, scores, and its range."""
        box, label, score, ptr = (graph[k].cpu().numpy() for k in ("box", "label", "score", "ptr"))
        label = np.array(translation(graph.names.objects, self.objects), dtype=int)[label]
        for size, start, end in zip(self.sizes[indices], ptr[:-1], ptr[1:], strict=True):
            yield box[start:end] * size, label[start:end], score[start:end], start, end
