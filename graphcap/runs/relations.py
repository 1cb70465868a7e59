"""A relation model with its label names."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphcap.data.dataset import read_batch, read_maps
from graphcap.data.store import Store
from graphcap.devices import is_asynchronous
from graphcap.distributed import map_shared
from graphcap.errors import GraphcapError
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.recall import Outcome
from graphcap.prefetch import prefetched
from graphcap.progress import track
from graphcap.relations.frequency import Frequency
from graphcap.relations.interface import NO_RELATION, Prediction, RelationModel
from graphcap.relations.motifnet import MotifNet
from graphcap.relations.pair_classifier import PairClassifier
from graphcap.runs.base import Run
from graphcap.runs.config import RelationConfig
from graphcap.runs.names import NameAudit
from graphcap.runs.recall import RecallJudge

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
        budget = (256 if self.uses_pixels else 4096) * (16 if is_asynchronous(self.device) else 1)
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
        maps = read_maps(store, indices) if self.uses_pixels else None
        return read_batch(store, indices, self.uses_pixels), maps

    @torch.no_grad()
    def predict(
        self, graph: SceneGraph, maps: Tensor | None, refine: bool = False
    ) -> tuple[SceneGraph, Tensor, Tensor]:
        """The batch with the model's labels, all [2, pairs], and their [pairs, predicates]."""
        pairs = ordered_pairs(graph.batch, graph.ptr)
        if not graph.num_nodes:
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

    def relate(
        self, graph: SceneGraph, maps: Tensor | None = None, refine: bool = False
    ) -> SceneGraph:
        """The batch with predicted edges in place of its own."""
        self.audit.add(graph)
        sizes = list(map(len, self.affordable(graph.ptr.diff().cpu().numpy())))
        maps_of = [None] * len(sizes) if maps is None else maps.split(sizes)
        parts = zip(graph.split(sizes), maps_of, strict=True)
        return SceneGraph.join([self._relate(*part, refine) for part in parts])

    def _relate(self, graph: SceneGraph, maps: Tensor | None, refine: bool) -> SceneGraph:
        graph, pairs, probabilities = self.predict(graph, maps, refine)
        predicate, score, belief = self.edges(probabilities)
        kept = (belief >= self.config.edges.threshold) & (score > 0)
        row = kept.nonzero()[:, 0]
        return graph.with_edges(pairs[:, row], predicate[kept], self.names.predicates, score[kept])

    def stored_batches(
        self, store: Store, indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, SceneGraph, Tensor | None]]:
        """Some of the images at a time, with their graphs and maps on the device."""
        parts = [indices[part] for part in self.affordable(store.lengths("label")[indices])]
        loaded = prefetched(lambda part: (part, *self.read(store, part)), parts, self.device)
        return track(loaded, "Relations", len(parts))

    def predcls(
        self, store: Store, indices: np.ndarray, unique: bool = False, audit: bool = True
    ) -> dict[str, float]:
        """Recall from the gold boxes and labels."""
        judge = RecallJudge(store, self.names, unique)

        def work(share: np.ndarray) -> list[Outcome]:
            outcomes: list[Outcome] = []
            for part, gold, maps in self.stored_batches(store, share):
                if audit:
                    self.audit.add(gold)
                outcomes += judge.outcomes(part, gold, *self.predict(gold, maps))
            return outcomes

        return judge.scores(map_shared(work, indices))
