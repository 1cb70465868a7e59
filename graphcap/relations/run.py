"""A relation model with its label names."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphcap.data.dataset import read_batch, read_maps
from graphcap.data.store import Store
from graphcap.graph.chunks import chunk_size
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.recall import Outcome
from graphcap.relations.config import RelationConfig
from graphcap.relations.frequency import Frequency
from graphcap.relations.interface import NO_RELATION, RelationModel
from graphcap.relations.motifnet import MotifNet
from graphcap.relations.pair_classifier import PairClassifier
from graphcap.relations.scoring import RecallJudge
from graphcap.relations.shortlist import Candidates, shortlist
from graphcap.runs.base import Run
from graphcap.runs.names import NameAudit
from graphcap.runtime.distributed import map_shared
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.limits import MAX_RELATIONS
from graphcap.runtime.prefetch import prefetched
from graphcap.runtime.progress import track

log = logging.getLogger(__name__)

_PAIRS_AT_ONCE, _PAIRS_AT_ONCE_WITH_PIXELS = 4096, 256
_PAIRS_PER_NODE = 16  # What a node costs a batch, beside its pairs.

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

    def build(self) -> None:
        config = self.config.model
        self.model = MODELS[config.name](config, self.names, self.manifest.feature_width)

    @property
    def uses_pixels(self) -> bool:
        return self.manifest.extractor is not None

    @property
    def pairs_at_once(self) -> int:
        pairs = _PAIRS_AT_ONCE_WITH_PIXELS if self.uses_pixels else _PAIRS_AT_ONCE
        return chunk_size(pairs, self.device)

    def affordable(self, nodes: np.ndarray, *, chunks: int = 2) -> list[np.ndarray]:
        """Splits graphs of these sizes into batches of bounded memory, or of one graph.

        A batch costs about `pairs_at_once`, or without feature maps `chunks` times that.
        """
        cost, budget = nodes.astype(np.int64) ** 2, self.pairs_at_once
        if not self.uses_pixels:
            cost, budget = cost + _PAIRS_PER_NODE * nodes, chunks * budget
        ends = (np.diff(cost.cumsum() // budget) > 0) | (cost[:-1] > budget)
        return np.split(np.arange(len(nodes)), np.flatnonzero(ends) + 1)

    @cached_property
    def audit(self) -> NameAudit:
        blind = self.uses_pixels and self.config.model.name == "pair-classifier"
        return NameAudit("The relation model", self.names, [] if blind else ["label"])

    def check_store(self, store: Store, indices: np.ndarray) -> None:
        if not store.has_boxes()[indices].any():
            raise GraphcapError(
                f"A relation model reads boxes, and these graphs of {store.root} have none. Give a "
                "store with boxes."
            )
        if self.uses_pixels:
            require_maps(store, indices)
            self.check_features(store, indices)

    def read(self, store: Store, indices: np.ndarray) -> tuple[SceneGraph, Tensor | None]:
        """The images' objects that have boxes, and their feature maps."""
        maps = read_maps(store, indices) if self.uses_pixels else None
        graph = read_batch(store, indices, self.uses_pixels)
        boxed = graph.box.any(1)
        return graph if boxed.all() else graph.subgraph(boxed), maps

    @torch.no_grad()
    def predict(
        self, graph: SceneGraph, maps: Tensor | None, refine: bool = False
    ) -> tuple[SceneGraph, Tensor, Tensor]:
        """The batch with the model's labels, sorted [2, pairs], and their [pairs, predicates].

        These are all pairs, or the best `MAX_RELATIONS` of a graph that has more.
        """
        graph, chunks = self._score_pairs(graph, maps, refine)
        candidates = (Candidates(pairs, table[:, 1:].amax(1), table) for pairs, table in chunks)
        pairs, _, probabilities = shortlist(graph, candidates, MAX_RELATIONS)
        return graph, pairs, probabilities

    def _score_pairs(
        self, graph: SceneGraph, maps: Tensor | None, refine: bool
    ) -> tuple[SceneGraph, Iterable[tuple[Tensor, Tensor]]]:
        """The batch with the model's labels, and lazily chunks of its pairs and probabilities."""
        pairs = ordered_pairs(graph.batch, graph.ptr)
        if not graph.num_nodes:
            return graph, [(pairs, graph.score.new_zeros(0, len(self.names.predicates)))]
        objects = self.model.encode(graph.relabel(self.names), refine)
        if refine and getattr(self.model, "decoder", None) is not None:
            names = Labels(self.names.objects, graph.names.predicates, graph.names.attributes)
            graph = graph.replace(names, label=objects.graph.label, score=objects.graph.score)
        chunks = pairs.split(self.pairs_at_once, dim=1)
        return graph, ((chunk, self.model.probabilities(objects, maps, chunk)) for chunk in chunks)

    def edges(self, probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[pairs, per_pair] each: the best predicates, their probabilities, and what the threshold
        is compared with.
        """
        most = min(self.config.edges.per_pair, probabilities.size(1) - 1)
        score, predicate = probabilities[:, 1:].topk(most)
        return predicate + 1, score, self._confidence(probabilities).gather(1, predicate)

    def _confidence(self, probabilities: Tensor) -> Tensor:
        """[pairs, predicates - 1]: what the threshold is compared with."""
        own = probabilities[:, 1:]
        if self.config.model.multi_label:
            return own
        return (1 - probabilities[:, NO_RELATION, None]).expand_as(own)

    def relate(
        self, graph: SceneGraph, maps: Tensor | None = None, refine: bool = False
    ) -> SceneGraph:
        """The batch with predicted edges in place of its own, at most `MAX_RELATIONS` a graph.

        A node without a box gets none, and the model never sees it.
        """
        if not (refine or (boxed := graph.box.any(1)).all()):
            found = self.relate(graph.subgraph(boxed), maps)
            edges = boxed.nonzero()[:, 0][found.edge_index], found.edge_type
            return graph.with_edges(*edges, found.names.predicates, found.edge_score)
        self.audit.add(graph)
        # The LSTMs' steps are fastest over many graphs, which a narrow model has the memory for.
        chunks = 2 + (1 << 14) // max(self.config.model.pair_width, 256)
        sizes = list(map(len, self.affordable(graph.ptr.diff().cpu().numpy(), chunks=chunks)))
        maps_of = [None] * len(sizes) if maps is None else maps.split(sizes)
        parts = zip(graph.split(sizes), maps_of, strict=True)
        return SceneGraph.join([self._relate(*part, refine) for part in parts])

    @torch.no_grad()
    def _relate(self, graph: SceneGraph, maps: Tensor | None, refine: bool) -> SceneGraph:
        graph, chunks = self._score_pairs(graph, maps, refine)
        found, threshold = 0, self.config.edges.threshold

        def passing() -> Iterator[Candidates]:
            nonlocal found
            for pairs, probabilities in chunks:
                # Few pairs are related, and only their predicates are worth ranking.
                related = (self._confidence(probabilities).amax(1) >= threshold).nonzero()[:, 0]
                predicate, score, confidence = self.edges(probabilities.index_select(0, related))
                kept = (confidence >= threshold) & (score > 0)
                row = related[kept.nonzero()[:, 0]]
                found += len(row)
                yield Candidates(pairs[:, row], score[kept], predicate[kept])

        pairs, score, predicate = shortlist(graph, passing(), MAX_RELATIONS)
        if found > len(score):
            log.warning(
                f"A graph holds at most {MAX_RELATIONS:,} relations, so the {found - len(score):,} "
                "least confident of those predicted are left out."
            )
        return graph.with_edges(pairs, predicate, self.names.predicates, score)

    def stored_batches(
        self, store: Store, indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, SceneGraph, Tensor | None]]:
        """Some of the images at a time, with their graphs and maps on the device."""
        parts = [indices[part] for part in self.affordable(store.lengths("label")[indices])]
        loaded = prefetched(lambda part: (part, *self.read(store, part)), parts, self.device)
        return track(loaded, "Relations", len(parts))

    def predcls(
        self, store: Store, indices: np.ndarray, judge: RecallJudge, audit: bool = True
    ) -> list[Outcome]:
        """What it finds in each image, from the gold boxes and labels."""

        def work(share: np.ndarray) -> list[Outcome]:
            outcomes: list[Outcome] = []
            for part, gold, maps in self.stored_batches(store, share):
                if audit:
                    self.audit.add(gold)
                outcomes += judge.outcomes(part, gold, *self.predict(gold, maps))
            return outcomes

        return map_shared(work, indices)
