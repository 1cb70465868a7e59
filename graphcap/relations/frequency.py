"""Predicates from the two labels alone (Zellers et al. 2018)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import overlap
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.interface import NO_RELATION, Objects, RelationModel
from graphcap.runtime.errors import GraphcapError

_MAX_CELLS = 200_000_000


class FrequencyTable(nn.Module):
    """log(P(predicate | subject label, object label) + 0.001), as a trainable table."""

    def __init__(self, config: RelationModelConfig, names: Labels) -> None:
        super().__init__()
        self.smoothing = config.frequency_smoothing
        self.objects, predicates = len(names.objects), len(names.predicates)
        if self.objects**2 * predicates > _MAX_CELLS:
            raise GraphcapError(
                f"{self.objects:,} labels and {predicates:,} predicates are too many for a "
                "frequency table. Prepare with --set objects.top=150 --set predicates.top=50."
            )
        self.table = nn.Parameter(torch.zeros(self.objects**2, predicates))

    def forward(self, label: Tensor, pairs: Tensor) -> Tensor:
        return self.table.index_select(0, self._rows(label, pairs))

    def _rows(self, label: Tensor, pairs: Tensor) -> Tensor:
        return label[pairs[0]] * self.objects + label[pairs[1]]

    @torch.no_grad()
    def fit(self, batches: Iterable[SceneGraph]) -> None:
        """No relation counts 1, plus the pairs that overlap: all, in an image where none does."""
        counts = torch.zeros_like(self.table)
        for graph in batches:
            cells = self._rows(graph.label, graph.edge_index), graph.edge_type
            counts.index_put_(cells, graph.edge_count.float(), accumulate=True)
            pairs = ordered_pairs(graph.batch, graph.ptr)
            owner, touching = graph.batch[pairs[0]], overlap(*graph.box[pairs]) > 0
            counted = pairs[:, touching | ~torch.isin(owner, owner[touching])]
            rows = self._rows(graph.label, counted)
            counts[:, NO_RELATION] += rows.bincount(minlength=len(counts))
        counts[:, NO_RELATION] += 1
        counts += self.smoothing * counts.sum(0) / counts.sum()
        self.table.copy_((counts / counts.sum(1, keepdim=True) + 1e-3).log())


class Frequency(RelationModel):
    """The usual baseline."""

    def __init__(self, config: RelationModelConfig, names: Labels, features: int) -> None:
        super().__init__(config, names)
        self.frequencies = FrequencyTable(config, names)

    def encode(self, graph: SceneGraph, refine: bool = False) -> Objects:
        nothing = graph.box[:, :0]
        return Objects(graph, nothing, nothing)

    def classify(self, objects: Objects, maps: Tensor | None, pairs: Tensor) -> Tensor:
        return self.frequencies(objects.graph.label, pairs)
