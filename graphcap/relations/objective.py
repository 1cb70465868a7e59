"""The objective of the relation models."""

import re

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.graph.geometry import mirror
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.labels import Labels, translation
from graphcap.graph.scene_graph import SceneGraph
from graphcap.relations.config import RelationConfig
from graphcap.relations.frequency import FrequencyTable
from graphcap.relations.interface import NO_RELATION
from graphcap.relations.run import RelationRun, require_maps
from graphcap.relations.scoring import RecallJudge
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.runs.objective import Objective
from graphcap.runtime.distributed import batches
from graphcap.runtime.prefetch import HOST

RelationBatch = tuple[SceneGraph, Tensor | None, Tensor]
"""The graphs, their feature maps, and the [nodes, predicates] that were judged."""


class Coverage:
    """Which predicates the annotators of each image judged, for each label of a subject."""

    def __init__(self, store: Store, names: Labels) -> None:
        self.store, annotations = store, store.manifest.annotations
        self.subjects = torch.ones(len(annotations), len(names.objects), dtype=torch.bool)
        self.predicates = torch.zeros(len(annotations), len(names.predicates), dtype=torch.bool)
        for row, annotation in enumerate(annotations):
            if annotation.subject is not None:
                self.subjects[row] = torch.tensor([n == annotation.subject for n in names.objects])
            self.predicates[row, translation(tuple(annotation.predicates), names.predicates)] = True
        self.predicates[:, NO_RELATION] = True

    def _sources(self, indices: np.ndarray) -> Tensor:
        """[images, annotations]."""
        used = torch.zeros(len(indices), len(self.subjects), dtype=torch.bool)
        lists = self.store.gather(["annotated_by"], indices.tolist())["annotated_by"]
        for image, sources in enumerate(lists):
            used[image, sources.tolist()] = True
        return used

    def of_nodes(self, graph: SceneGraph, indices: np.ndarray) -> Tensor:
        """[nodes, predicates], for each node as a subject."""
        sources = self._sources(indices)[graph.batch.cpu()] & self.subjects.T[graph.label.cpu()]
        return (sources.float() @ self.predicates.float() > 0).to(graph.label.device)

    def of_labels(self, indices: np.ndarray) -> Tensor:
        """[objects, predicates], over all these images."""
        sources = self.subjects.T & self._sources(indices).any(0)
        judged = sources.float() @ self.predicates.float() > 0
        judged[:, NO_RELATION] = True
        return judged


def _gold_rows(graph: SceneGraph, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The edges that join one of the sorted `pairs` by a predicate that the run knows, and the
    place of that pair for each.
    """
    keys, wanted = (ends[0] * graph.num_nodes + ends[1] for ends in (pairs, graph.edge_index))
    row = torch.searchsorted(keys, wanted)
    listed = F.pad(keys, (0, 1), value=-1)[row] == wanted
    edges = (listed & (graph.edge_type != NO_RELATION)).nonzero()[:, 0]
    return edges, row[edges]


def gold_counts(graph: SceneGraph, pairs: Tensor) -> Tensor:
    """[pairs, predicates]: how often each triplet of the sorted `pairs` was annotated."""
    edges, row = _gold_rows(graph, pairs)
    counts = graph.score.new_zeros(pairs.size(1), graph.num_edge_types)
    repeats = graph.edge_count[edges].to(counts.dtype)
    return counts.index_put_((row, graph.edge_type[edges]), repeats, accumulate=True)


def _mirrored(name: str) -> str:
    return re.sub(r"\b(left|right)\b", lambda side: "left" if side[0] == "right" else "right", name)


class RelationObjective(Objective[RelationRun]):
    metric, named_fields = "recall_50", ("label", "edge_type")

    def __init__(self, run: RelationRun, store: Store) -> None:
        super().__init__(run, store)
        run.check_store(store, np.concatenate([self.examples, self.held_out]))
        self.coverage = Coverage(store, run.names)
        predicates = run.names.predicates
        self.mirror_of = torch.tensor(translation(tuple(map(_mirrored, predicates)), predicates))

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        indices = store.split(split)
        return indices[((store.lengths("edge_type") > 0) & store.has_boxes())[indices]]

    @staticmethod
    def needs(store: Store) -> str:
        return "relations and boxes. Prepare it from a file that has both, such as Visual Genome's"

    @classmethod
    def new_run(
        cls, config: RelationConfig, store: Store, device: torch.device = HOST
    ) -> RelationRun:
        train = cls.training_images(store)
        manifest = RunManifest(task=RelationRun.task)
        if config.model.pixels and config.model.name != "frequency":
            require_maps(store, train)
            manifest.extractor, manifest.recipe = store.manifest.extractor, store.manifest.recipe
            (manifest.feature_width,) = store.features.shape or ()
        run = RelationRun(config, manifest, names_in(store, train), folder=store.root)
        run.model.annotated.copy_(Coverage(store, run.names).of_labels(train))
        for table in run.model.modules():
            if isinstance(table, FrequencyTable):
                parts = (read_batch(store, part, features=False) for part in batches(train, 256))
                table.fit(graph.relabel(run.names) for graph in parts)
        return run

    def load(self, indices: np.ndarray) -> RelationBatch:
        graph, maps = self.run.read(self.store, indices)
        graph = graph.relabel(self.run.names)
        return graph, maps, self.coverage.of_nodes(graph, indices)

    def forward(self, batch: RelationBatch, progress: float) -> tuple[Tensor, float]:
        graph, maps, coverage = batch
        graph, maps = self._augment(graph, maps)
        pairs = ordered_pairs(graph.batch, graph.ptr)
        related = torch.zeros_like(pairs[0], dtype=torch.bool)
        related.index_fill_(0, _gold_rows(graph, pairs)[1], True)
        chosen = self._sample(related, coverage.any(1)[pairs[0]], graph.num_graphs)
        pairs = pairs[:, chosen]
        counts = gold_counts(graph, pairs)
        judged = coverage[pairs[0]] | (counts > 0)

        prediction = self.model(graph, pairs, maps)
        logits = prediction.logits.float()
        targets = (counts > 0).float()  # Each of a pair's predicates counts, as in recall.
        if self.run.config.model.multi_label:
            judged[:, NO_RELATION] = False
            loss = F.binary_cross_entropy_with_logits(
                logits, targets, judged.float(), reduction="sum"
            )
        else:
            targets[:, NO_RELATION] = ~counts.any(1)
            loss = F.cross_entropy(logits.masked_fill(~judged, -1e4), targets, reduction="sum")
        if prediction.label_logits is not None:
            loss = loss + len(chosen) * F.cross_entropy(
                prediction.label_logits.float(), graph.label
            )
        return loss / max(len(chosen), 1), len(chosen)

    def _sample(self, related: Tensor, judged: Tensor, images: int) -> Tensor:
        """The pairs to learn from, in order: related ones up to their share, then others."""
        sampling = self.run.config.sampling
        budget = sampling.per_image * images
        shuffled = torch.randperm(len(related), device=related.device)
        foreground = shuffled[related[shuffled]][: max(int(budget * sampling.foreground), 1)]
        background = shuffled[(judged & ~related)[shuffled]][: budget - len(foreground)]
        return torch.cat([foreground, background]).sort().values

    def _augment(self, graph: SceneGraph, maps: Tensor | None) -> tuple[SceneGraph, Tensor | None]:
        sampling, box, kind = self.run.config.sampling, graph.box, graph.edge_type
        if sampling.jitter:
            size = (box[:, 2:] - box[:, :2]).repeat(1, 2)
            box = (box + sampling.jitter * size * torch.randn_like(box)).clamp(0, 1)
        if sampling.flip:
            opposite = self.mirror_of.to(kind.device)[kind]
            owner = graph.batch[graph.edge_index[0]]
            flipped = torch.rand(graph.num_graphs, device=box.device) < 0.5
            flipped[owner[opposite == NO_RELATION]] = False  # "left of" without a "right of".
            kind = torch.where(flipped[owner], opposite, kind)
            box = torch.where(flipped[graph.batch, None], mirror(box), box)
            if maps is not None:
                maps = torch.where(flipped[:, None, None, None], maps.flip(-1), maps)
        return graph.replace(box=box, edge_type=kind), maps

    def validate(self) -> dict[str, float]:
        judge = RecallJudge(self.store, self.run.names)
        scores = judge.scores(self.run.predcls(self.store, self.held_out, judge, audit=False))
        return {key: scores[key] for key in ("recall_50", "mean_recall_50")}
