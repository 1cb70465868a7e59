"""A relation model with its label names."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphcap.data.dataset import read_batch, read_maps
from graphcap.data.store import Store
from graphcap.errors import GraphcapError
from graphcap.graph.geometry import overlap
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.labels import UNKNOWN, Labels, distinct, translation
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.recall import GoldGraph, PredictedGraph, Recall
from graphcap.progress import track
from graphcap.relations.frequency import Frequency
from graphcap.relations.interface import NO_RELATION, Prediction, RelationModel
from graphcap.relations.motifnet import MotifNet
from graphcap.relations.pair_classifier import PairClassifier
from graphcap.runs.base import Run
from graphcap.runs.config import RelationConfig
from graphcap.runs.names import NameAudit

MODELS: dict[str, Callable[..., RelationModel]] = {
    "motifnet": MotifNet,
    "pair-classifier": PairClassifier,
    "frequency": Frequency,
}


def require_maps(store: Store, indices: np.ndarray) -> None:
    if lacking := int((store.column("map_row")[indices] < 0).sum()):
        raise GraphcapError(
            f"This model reads union-box features, which {store.root} lacks for {lacking:,} of "
            f"these {len(indices):,} images. Add them with `graphcap prepare --graphs {store.root} "
            "--images PHOTOS --preset union --out NEW`, or train with `--set model.pixels=false`."
        )


class RelationRun(Run[RelationConfig, RelationModel]):
    task = "relations"
    config_type = RelationConfig

    def build_model(self) -> RelationModel:
        config = self.config.model
        return MODELS[config.name](config, self.names, self.manifest.feature_width)

    @property
    def uses_pixels(self) -> bool:
        return self.manifest.extractor is not None

    def affordable(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Splits graphs of these sizes into batches with a bounded number of pairs."""
        budget = 256 if self.uses_pixels else 4096
        group = np.cumsum(nodes.astype(np.int64) ** 2) // budget
        return np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(group)) + 1)

    @cached_property
    def audit(self) -> NameAudit:
        blind = self.uses_pixels and self.config.model.name == "pair-classifier"
        return NameAudit("The relation model", self.names, [] if blind else ["label"])

    def check_store(self, store: Store, indices: np.ndarray) -> None:
        if self.uses_pixels:
            require_maps(store, indices)
            self.check_features(store, indices)

    def read(self, store: Store, indices: np.ndarray) -> tuple[SceneGraph, Tensor | None]:
        maps = read_maps(store, indices).to(self.device) if self.uses_pixels else None
        return read_batch(store, indices, self.uses_pixels).to(self.device), maps

    @torch.no_grad()
    def predict(
        self, graph: SceneGraph, maps: Tensor | None, refine: bool = False
    ) -> tuple[SceneGraph, Tensor, Tensor]:
        """The batch with the model's labels, all [2, pairs], and their [pairs, predicates]."""
        self.audit.add(graph)
        pairs = ordered_pairs(graph.batch, graph.ptr)
        if not pairs.numel():
            return graph, pairs, graph.score.new_zeros(0, len(self.names.predicates))
        prediction: Prediction = self.model(graph.relabel(self.names), pairs, maps, refine)
        if refine and getattr(self.model, "decoder", None) is not None:
            names = Labels(self.names.objects, graph.names.predicates, graph.names.attributes)
            graph = graph.replace(names, label=prediction.label, score=prediction.score)
        return graph, pairs, self.model.probabilities(prediction, pairs)

    def edges(self, probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[pairs, per_pair] each: the best predicates, their probabilities, and what the threshold
        is compared with.
        """
        most = min(self.config.edges.per_pair, probabilities.size(1) - 1)
        score, predicate = probabilities[:, 1:].topk(most)
        related = 1 - probabilities[:, NO_RELATION, None].expand_as(score)
        return predicate + 1, score, score if self.config.model.multi_label else related

    def relate(self, graph: SceneGraph, maps: Tensor | None, refine: bool = False) -> SceneGraph:
        """The batch with predicted edges in place of its own."""
        graph, pairs, probabilities = self.predict(graph, maps, refine)
        predicate, score, belief = self.edges(probabilities)
        kept = (belief >= self.config.edges.threshold) & (score > 0)
        row = kept.nonzero()[:, 0]
        return graph.with_edges(pairs[:, row], predicate[kept], self.names.predicates, score[kept])

    def relate_each(
        self, graphs: Sequence[SceneGraph], maps: Tensor | None = None, refine: bool = False
    ) -> list[SceneGraph]:
        related = []
        for part in self.affordable(np.array([graph.num_nodes for graph in graphs])):
            batch = SceneGraph.collate([graphs[place] for place in part]).to(self.device)
            related += self.relate(
                batch, None if maps is None else maps[part], refine
            ).to_data_list()
        return related

    def stored_batches(self, store: Store, indices: np.ndarray) -> list[np.ndarray]:
        return [indices[part] for part in self.affordable(store.lengths("label")[indices])]

    def predcls(self, store: Store, indices: np.ndarray, unique: bool = False) -> "RecallMeter":
        """Recall from the gold boxes and labels."""
        meter = RecallMeter(store, self, unique)
        for part in track(chunks := self.stored_batches(store, indices), "PredCls", len(chunks)):
            gold, maps = self.read(store, part)
            meter.add_batch(part, gold, *self.predict(gold, maps))
        return meter


class RecallMeter(Recall):
    """`Recall` of a run's predictions against a store, with labels matched by name."""

    def __init__(self, store: Store, run: RelationRun, unique: bool = False) -> None:
        """`unique` counts a repeated gold triplet once; the standard protocol counts each."""
        super().__init__(len(store.names.predicates))
        self.unique, self.objects = unique, distinct((UNKNOWN, *store.names.objects))
        self.sizes = np.stack([store.column("width"), store.column("height")] * 2, axis=1)
        # A gold predicate that the run lacks keeps a number of its own, and is never found.
        predicates = distinct((*run.names.predicates[1:], *store.names.predicates))
        self.predicate_of = np.array(translation(store.names.predicates, predicates))

    def add_batch(
        self,
        indices: np.ndarray,
        gold: SceneGraph,
        found: SceneGraph,
        pairs: Tensor,
        probabilities: Tensor,
        overlapping_only: bool = False,
    ) -> None:
        if overlapping_only and (touching := overlap(*found.box[pairs]) > 0).any():
            pairs, probabilities = pairs[:, touching], probabilities[touching]
        repeats = 1 if self.unique else gold.edge_count.cpu().numpy()
        triplets = torch.stack([*gold.edge_index, gold.edge_type], dim=1).cpu().numpy()
        triplets = triplets.repeat(repeats, axis=0)
        triplets[:, 2] = self.predicate_of[triplets[:, 2]]
        all_pairs, table = pairs.T.cpu().numpy(), probabilities[:, 1:].cpu().numpy()
        for (boxes, labels, _, start, end), (*nodes, first, last) in zip(
            self._nodes(gold, indices), self._nodes(found, indices), strict=True
        ):
            own = triplets[(start <= triplets[:, 0]) & (triplets[:, 0] < end)] - [start, start, 0]
            rows = slice(*np.searchsorted(all_pairs[:, 0], [first, last]))
            predicted = PredictedGraph(*nodes, all_pairs[rows] - first, table[rows])  # type: ignore[call-arg]
            self.add(GoldGraph(boxes, labels, own), predicted)

    def _nodes(self, graph: SceneGraph, indices: np.ndarray) -> Iterator[tuple]:
        """For each graph: boxes in pixels, labels by the store's names, scores, and its range."""
        box, label, score, ptr = (
            graph[key].cpu().numpy() for key in ("box", "label", "score", "ptr")
        )
        label = np.array(translation(graph.names.objects, self.objects), dtype=int)[label]
        for size, start, end in zip(self.sizes[indices], ptr[:-1], ptr[1:], strict=True):
            yield box[start:end] * size, label[start:end], score[start:end], start, end
