"""The one type that passes between all stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data

from graphcap.errors import GraphcapError
from graphcap.graph.labels import Labels, distinct, translation

NODE_FIELDS = ("label", "box", "score", "features")
EDGE_FIELDS = ("edge_index", "edge_type", "edge_score", "edge_count")
ATTRIBUTE_FIELDS = ("attribute_node", "attribute_type")
FIELDS = NODE_FIELDS + EDGE_FIELDS + ATTRIBUTE_FIELDS
NAMED_FIELDS = {"label": "objects", "edge_type": "predicates", "attribute_type": "attributes"}


class SceneGraph(Data):
    """Objects and the directed relations between them, or a PyG batch of such graphs.

    Every graph has every field, because PyG drops from a batch what its first graph lacks.

    Args:
        label: [nodes], indices into `names.objects`.
        box: [nodes, 4], xyxy in 0..1. Zeros where unknown.
        score: [nodes], a detector's confidence. Ones for gold objects.
        features: [nodes, width], region features. Zero wide where there are none.
        edge_index: [2, edges], subjects above objects.
        edge_type: [edges], indices into `names.predicates`.
        edge_score: [edges], a relation model's confidence. Ones for gold relations.
        edge_count: [edges], how often the source repeated the triplet.
        attribute_node: [attributes], the node that each attribute describes.
        attribute_type: [attributes], indices into `names.attributes`.
        names: The names behind the indices.
    """

    def __init__(
        self,
        label: Tensor | None = None,
        box: Tensor | None = None,
        score: Tensor | None = None,
        features: Tensor | None = None,
        edge_index: Tensor | None = None,
        edge_type: Tensor | None = None,
        edge_score: Tensor | None = None,
        edge_count: Tensor | None = None,
        attribute_node: Tensor | None = None,
        attribute_type: Tensor | None = None,
        names: Labels | None = None,
    ) -> None:
        super().__init__()
        label = torch.zeros(0, dtype=torch.long) if label is None else label
        nodes, edges = len(label), 0 if edge_index is None else edge_index.size(1)

        def given(value: Tensor | None, fill: float, *shape: int) -> Tensor:
            return torch.full(shape, fill, device=label.device) if value is None else value

        self.label = label
        self.box = given(box, 0.0, nodes, 4)
        self.score = given(score, 1.0, nodes)
        # A flat empty tensor concatenates with features of any width.
        self.features = given(features, 0.0, *((nodes, 0) if nodes else (0,)))
        self.edge_index = given(edge_index, 0, 2, 0)
        self.edge_type = given(edge_type, 0, edges)
        self.edge_score = given(edge_score, 1.0, edges)
        self.edge_count = given(edge_count, 1, edges)
        self.attribute_node = given(attribute_node, 0, 0)
        self.attribute_type = given(attribute_type, 0, 0)
        self.vocabulary: Any = names or Labels()  # In a batch, a list with one for each graph.
        self.num_nodes = nodes

    @classmethod
    def from_names(
        cls,
        objects: Sequence[str],
        relations: Iterable[tuple[int, str, int]] = (),
        boxes: Sequence[Sequence[float]] | Tensor | None = None,
        attributes: Iterable[tuple[int, str]] = (),
        names: Labels | None = None,
        **fields: Tensor,
    ) -> "SceneGraph":
        """`SceneGraph.from_names(["person", "horse"], [(0, "ride", 1)])`."""
        subjects, predicates, targets = tuple(zip(*relations, strict=True)) or ((), (), ())
        described, qualities = tuple(zip(*attributes, strict=True)) or ((), ())
        for node in (*subjects, *targets, *described):
            if not 0 <= node < len(objects):
                raise GraphcapError(f"Node {node} does not exist among {len(objects)} objects.")
        if boxes is not None:
            boxes = torch.as_tensor(boxes, dtype=torch.float).reshape(-1, 4)
            if len(boxes) != len(objects) or not ((boxes >= 0) & (boxes <= 1)).all():
                raise GraphcapError("Give one xyxy box per object, divided by the photo's size.")
        own = Labels(tuple(objects), predicates, qualities)
        graph = cls(
            label=torch.arange(len(objects)),
            box=boxes,
            edge_index=torch.tensor([subjects, targets], dtype=torch.long),
            edge_type=torch.arange(len(predicates)),
            attribute_node=torch.tensor(described, dtype=torch.long),
            attribute_type=torch.arange(len(qualities)),
            names=own,
            **fields,
        )
        used = Labels(distinct(objects), distinct(predicates), distinct(qualities))
        return graph.relabel(names or used)

    @classmethod
    def batched(cls, fields: Mapping[str, Tensor], names: Labels, ptr: Tensor) -> "SceneGraph":
        """A batch from concatenated fields, in which graph g has nodes ptr[g] to ptr[g + 1]."""
        batch = Batch(_base_cls=cls, names=names, **fields)
        batch.ptr = ptr
        batch.batch = torch.repeat_interleave(ptr.diff(), output_size=batch.num_nodes)
        batch.vocabulary = [names] * (len(ptr) - 1)
        batch._num_graphs = len(ptr) - 1
        return batch

    @staticmethod
    def collate(graphs: Sequence["SceneGraph"]) -> "SceneGraph":
        """A batch of graphs that may each have their own label names."""
        return Batch.from_data_list(list(graphs)).unified()

    @classmethod
    def join(cls, batches: Sequence["SceneGraph"]) -> "SceneGraph":
        """One batch of the graphs of several."""
        if len(batches) == 1:
            return batches[0]
        names = Labels.union(batch.names for batch in batches)
        merged = Batch.from_data_list(
            [cls(**b.relabel(names).fields(), names=names) for b in batches]
        )
        counts = torch.cat([batch.ptr.diff() for batch in batches])
        return cls.batched(merged.fields(), names, F.pad(counts.cumsum(0), (1, 0)))

    def unbatch(self) -> list["SceneGraph"]:
        """`to_data_list` for the fields of the schema alone, each split in one call."""
        bounds, columns, names = self._slice_dict, {}, self.names
        for key, value in self.fields().items():
            sizes = bounds[key].diff()
            if key in ("edge_index", "attribute_node"):
                value = value - self.ptr[:-1].repeat_interleave(sizes)
            columns[key] = value.split(sizes.tolist(), -1 if key == "edge_index" else 0)
        return [SceneGraph(*fields, names=names) for fields in zip(*columns.values(), strict=True)]  # type: ignore[misc]

    def split(self, sizes: Sequence[int]) -> list["SceneGraph"]:
        """A batch as smaller ones, of these numbers of graphs."""
        if len(sizes) == 1:
            return [self]
        parts = []
        for first, last in pairwise(accumulate(sizes, initial=0)):
            part = self.subgraph((self.batch >= first) & (self.batch < last))
            parts.append(part.replace(ptr=part.ptr[first : last + 1]))
        return parts

    @property
    def names(self) -> Labels:
        """The names behind the indices. The graphs of a batch must share them."""
        if not self._shares_names():
            raise GraphcapError("These graphs have different label names: call `unified()` first.")
        return self.vocabulary[0] if isinstance(self, Batch) else self.vocabulary

    @property
    def num_edge_types(self) -> int:
        return len(self.names.predicates)

    def object_names(self) -> list[str]:
        objects = self.names.objects
        return [objects[label] for label in self.label.tolist()]

    def numbered_names(self) -> list[str]:
        """For people to read: "horse", "person 1", "person 2"."""
        names = self.object_names()
        return [
            f"{name} {names[: node + 1].count(name)}" if names.count(name) > 1 else name
            for node, name in enumerate(names)
        ]

    def relations(self) -> list[tuple[int, str, int]]:
        """(subject node, predicate, object node) for each edge."""
        predicates = self.names.predicates
        edges = zip(self.edge_index.T.tolist(), self.edge_type.tolist(), strict=True)
        return [(subject, predicates[kind], target) for (subject, target), kind in edges]

    def attributes(self) -> list[tuple[int, str]]:
        """(node, name) for each attribute."""
        names = self.names.attributes
        pairs = zip(self.attribute_node.tolist(), self.attribute_type.tolist(), strict=True)
        return [(node, names[kind]) for node, kind in pairs]

    def fields(self) -> dict[str, Tensor]:
        return {key: self[key] for key in FIELDS}

    def membership(self) -> tuple[Tensor, Tensor]:
        """`batch` and `ptr`, for a single graph too."""
        if isinstance(self, Batch):
            return self.batch, self.ptr
        return torch.zeros_like(self.label), self.label.new_tensor([0, self.num_nodes])

    def replace(
        self, names: Labels | None = None, ptr: Tensor | None = None, **fields: Tensor
    ) -> "SceneGraph":
        """A graph or batch with some fields changed. Give `ptr` when the nodes change."""
        fields = self.fields() | fields
        if isinstance(self, Batch):
            return self.batched(fields, names or self.names, self.ptr if ptr is None else ptr)
        return SceneGraph(**fields, names=names or self.names)

    def with_edges(
        self,
        edge_index: Tensor,
        edge_type: Tensor,
        predicates: tuple[str, ...],
        edge_score: Tensor | None = None,
    ) -> "SceneGraph":
        """The same nodes with other edges."""
        return self.replace(
            replace(self.names, predicates=predicates),
            edge_index=edge_index,
            edge_type=edge_type,
            edge_score=self.score.new_ones(len(edge_type)) if edge_score is None else edge_score,
            edge_count=torch.ones_like(edge_type),
        )

    def unified(self) -> "SceneGraph":
        """A batch in which all graphs share one set of names."""
        return self if self._shares_names() else self.relabel(Labels.union(self.vocabulary))

    def relabel(self, names: Labels) -> "SceneGraph":
        """The same graph with indices into other names. Names they lack become `UNKNOWN`."""
        if not self._shares_names():
            return Batch.from_data_list([graph.relabel(names) for graph in self.to_data_list()])
        if self.names == names:
            return self
        fields = {}
        for key, kind in NAMED_FIELDS.items():
            own = getattr(self.names, kind)
            fields[key] = self[key].new_tensor(translation(own, getattr(names, kind)))[self[key]]
            if len(lacking := self[key][fields[key] < 0]):
                raise GraphcapError(f"'{own[lacking[0]]}' is not among the given {kind}.")
        return self.replace(names, **fields)

    def subgraph(self, subset: Tensor) -> "SceneGraph":
        """The nodes of a mask or an index, with their edges and attributes."""
        graph = self.unified()
        batch, ptr = graph.membership()
        kept = subset.nonzero().flatten() if subset.dtype == torch.bool else subset
        kept = kept[batch[kept].argsort(stable=True)]
        position = torch.full_like(graph.label, -1)
        position[kept] = torch.arange(len(kept), device=kept.device)
        graph = graph.edge_subgraph((position[graph.edge_index] >= 0).all(0))
        described = position[graph.attribute_node]
        return graph.replace(
            ptr=torch.searchsorted(batch[kept], torch.arange(len(ptr), device=ptr.device)),
            **{key: graph[key][kept] for key in NODE_FIELDS},
            edge_index=position[graph.edge_index],
            attribute_node=described[described >= 0],
            attribute_type=graph.attribute_type[described >= 0],
        )

    def edge_subgraph(self, subset: Tensor) -> "SceneGraph":
        """All nodes, with the edges of a mask or an index."""
        graph = self.unified()
        return graph.replace(**{key: graph[key][..., subset] for key in EDGE_FIELDS})

    def _shares_names(self) -> bool:
        many = self.vocabulary
        return not isinstance(self, Batch) or many.count(many[0]) == len(many)

    # What follows replaces PyG's guesses from a field's name and length by the schema.

    def is_node_attr(self, key: str) -> bool:
        return key in NODE_FIELDS if key in FIELDS else super().is_node_attr(key)

    def is_edge_attr(self, key: str) -> bool:
        return key in EDGE_FIELDS if key in FIELDS else super().is_edge_attr(key)

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "attribute_node":
            return self.num_nodes
        return super().__inc__(key, value, *args, **kwargs)

    @property
    def _slice_dict(self) -> dict[str, Tensor]:
        """Where each graph of a batch lies. PyG's own copy goes stale when the edges change."""
        self._store._num_nodes = self.ptr.diff().tolist()
        edges = self._boundaries("edge_index", self.edge_index[0], EDGE_FIELDS)
        attributes = self._boundaries("attribute_node", self.attribute_node, ATTRIBUTE_FIELDS)
        return {
            **getattr(self._store, "_collated_slices", {}),
            **dict.fromkeys(NODE_FIELDS, self.ptr),
            **dict.fromkeys(EDGE_FIELDS, edges),
            **dict.fromkeys(ATTRIBUTE_FIELDS, attributes),
            "vocabulary": torch.arange(len(self.ptr)),
        }

    @_slice_dict.setter
    def _slice_dict(self, slices: dict[str, Tensor]) -> None:
        self._store._collated_slices = slices

    @property
    def _inc_dict(self) -> dict[str, Tensor | None]:
        return {
            **getattr(self._store, "_collated_offsets", {}),
            **dict.fromkeys((*FIELDS, "vocabulary")),
            **dict.fromkeys(("edge_index", "attribute_node"), self.ptr),
        }

    @_inc_dict.setter
    def _inc_dict(self, offsets: dict[str, Tensor]) -> None:
        self._store._collated_offsets = offsets

    def _boundaries(self, key: str, nodes: Tensor, fields: tuple[str, ...]) -> Tensor:
        """Groups `fields` by the graph of `nodes`, and gives the [graphs + 1] boundaries."""
        made_for, boundaries = getattr(self._store, f"_{key}_boundaries", (None, self.ptr))
        if made_for is not self[key]:
            if any(self[field].size(-1) != len(nodes) for field in fields):
                raise GraphcapError(f"{', '.join(fields)} differ in length: change them together.")
            owner, order = self.batch[nodes].sort(stable=True)
            for field in fields:
                self[field] = self[field][..., order]
            boundaries = torch.searchsorted(owner, torch.arange(len(self.ptr), device=owner.device))
            setattr(self._store, f"_{key}_boundaries", (self[key], boundaries))
        return boundaries
