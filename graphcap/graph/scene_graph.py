"""The one type that passes between all stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data

from graphcap.graph.fields import (
    EDGE_FIELDS,
    FIELDS,
    LEVELS,
    NAMED_FIELDS,
    NODE_FIELDS,
    Level,
    cat_dim,
    split_fields,
)
from graphcap.graph.labels import Labels, distinct, numbered, translation
from graphcap.graph.notation import PlainGraph, read_notation, write_notation
from graphcap.runtime.errors import GraphcapError

_OURS = {*FIELDS, "vocabulary", "num_nodes", "batch", "ptr"}


class SceneGraph(Data):
    """Objects and the directed relations between them, or a PyG batch of such graphs.

    Every graph has every field below, because PyG drops from a batch what its first graph lacks.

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
        attribute_score: [attributes], a concept model's confidence. Ones for gold attributes.
        extras: Fields of your own. They follow their nodes, edges or graph: see `level`.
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
        attribute_score: Tensor | None = None,
        **extras: Any,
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
        self.attribute_score = given(attribute_score, 1.0, len(self.attribute_node))
        self.vocabulary: Any = names or Labels()  # In a batch, a list with one for each graph.
        self.num_nodes = nodes
        self.update(extras)

    @classmethod
    def from_names(
        cls,
        objects: Sequence[str],
        relations: Iterable[tuple[int, str, int]] = (),
        boxes: Sequence[Sequence[float]] | Tensor | None = None,
        attributes: Iterable[tuple[int, str]] = (),
        names: Labels | None = None,
        **fields: Any,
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
    def from_text(cls, text: str) -> "SceneGraph":
        """`SceneGraph.from_text("(woman, feed, giraffe), (giraffe, is, tall)")`, without boxes.

        The notation is FACTUAL's: `(dog)` is a lone object, and `monkey:1` a second monkey.
        """
        objects, relations, attributes = read_notation(text)
        return cls.from_names(objects, relations, attributes=attributes)

    def to_text(self) -> str:
        """The objects, relations and attributes, as `from_text` reads them."""
        if len(self.membership()[1]) > 2:
            raise GraphcapError("This is a batch. Call `to_text` on each graph of `unbatch()`.")
        return write_notation(self.to_plain())

    def to_plain(self) -> PlainGraph:
        """The objects, relations and attributes, as lists of names."""
        return PlainGraph(self.object_names(), self.relations(), self.attributes())

    @classmethod
    def batched(cls, fields: Mapping[str, Any], names: Labels, ptr: Tensor) -> "SceneGraph":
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
        if any(batch.extras() for batch in batches):
            return cls.collate([graph for batch in batches for graph in batch.unbatch()])
        names = Labels.union(batch.names for batch in batches)
        merged = Batch.from_data_list(
            [cls(**b.relabel(names).fields(), names=names) for b in batches]
        )
        counts = torch.cat([batch.ptr.diff() for batch in batches])
        return cls.batched(merged.fields(), names, F.pad(counts.cumsum(0), (1, 0)))

    def unbatch(self, indices: Iterable[int] | None = None) -> list["SceneGraph"]:
        """The graphs of a batch, or some of them. Its edges may be in any order."""
        levels, places = {key: self.level(key) for key in self.extras()}, range(self.num_graphs)
        chosen = places if indices is None else [places[index] for index in indices]
        graphs = []
        for place, fields in zip(chosen, split_fields(self, levels, chosen), strict=True):
            graphs.append(SceneGraph(**fields, names=self.vocabulary[place]))
            graphs[-1]._levels = levels
        return graphs

    def split(self, sizes: Sequence[int]) -> list["SceneGraph"]:
        """A batch as smaller ones, of these numbers of graphs."""
        if len(sizes) == 1:
            return [self]
        parts = []
        for first, last in pairwise(accumulate(sizes, initial=0)):
            if self.extras():
                parts.append(self.collate(self.unbatch(range(first, last))))
            else:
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

    @property
    def node_type(self) -> Tensor:
        """[nodes]: 0 for an object and, in edge-as-node form, 1 for a relation, 2 for an attribute.

        A view of your own may set it.
        """
        if "node_type" in self._store:
            return self["node_type"]
        names = self.names.original or self.names
        past_objects = self.label - len(names.objects)
        return (past_objects >= 0).long() + (past_objects >= len(names.predicates))

    def object_names(self) -> list[str]:
        objects = self.names.objects
        return [objects[label] for label in self.label.tolist()]

    def numbered_names(self) -> list[str]:
        """For people to read: "horse", "person 1", "person 2"."""
        return numbered(self.object_names())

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

    def extras(self, level: Level | None = None) -> dict[str, Any]:
        """Your own fields, or those of them that have one level."""
        keys = [key for key in self._store if key not in _OURS]
        return {key: self[key] for key in keys if level is None or self.level(key) == level}

    def level(self, key: str) -> Level:
        """Whether a field has a row for each node or for each edge, or belongs to the whole graph.

        Its length tells. Where that fits several, a name that begins with `edge` or `graph`
        decides, and a `y` with one row is the graph's. Otherwise it is the nodes'.
        """
        if key in LEVELS:
            return LEVELS[key]
        if not isinstance(value := self[key], Tensor) or not value.dim():
            return "graph"
        length = value.size(cat_dim(key))
        lengths = {"node": self.num_nodes, "edge": self.edge_index.size(1), "graph": length}
        fitting: list[Any] = [level for level in lengths if lengths[level] == length]
        if (known := getattr(self._store, "_levels", {}).get(key, "")) in fitting:
            return known
        slices = getattr(self._store, "_slice_dict", {})
        if key in slices and "label" in slices and slices[key][-1] == length:
            # As collated, so each graph's own length must fit, and not only their sum.
            like = {"node": slices["label"], "edge": slices["edge_type"], "graph": slices[key]}
            fitting = [level for level in fitting if like[level].equal(slices[key])]
        if key in ("y", "image_id") and length == len(self.membership()[1]) - 1:
            return "graph"
        return next((level for level in fitting if key.startswith(level)), fitting[0])

    def membership(self) -> tuple[Tensor, Tensor]:
        """`batch` and `ptr`, for a single graph too."""
        if isinstance(self, Batch):
            return self.batch, self.ptr
        return torch.zeros_like(self.label), self.label.new_tensor([0, self.num_nodes])

    def replace(
        self, names: Labels | None = None, ptr: Tensor | None = None, **fields: Any
    ) -> "SceneGraph":
        """A graph or batch with some fields changed, or dropped by None.

        Give `ptr` when the nodes of a batch change.
        """
        extras = self.extras()
        if len(fields.get("attribute_node", self.attribute_score)) != len(self.attribute_score):
            fields.setdefault("attribute_score", None)  # Other attributes, and no scores for them.
        fields = {k: v for k, v in (self.fields() | extras | fields).items() if v is not None}
        if isinstance(self, Batch):
            result = self.batched(fields, names or self.names, self.ptr if ptr is None else ptr)
        else:
            result = SceneGraph(**fields, names=names or self.names)
        result._levels = levels = {key: self.level(key) for key in extras}
        slices = getattr(self._store, "_slice_dict", {})
        result._slice_dict = {key: slices[key] for key in slices if levels.get(key) == "graph"}
        return result

    def with_edges(
        self,
        edge_index: Tensor,
        edge_type: Tensor,
        predicates: tuple[str, ...],
        edge_score: Tensor | None = None,
    ) -> "SceneGraph":
        """The same nodes with other edges. Your own fields of the old edges go with them."""
        return self.replace(
            replace(self.names, predicates=predicates),
            edge_index=edge_index,
            edge_type=edge_type,
            edge_score=self.score.new_ones(len(edge_type)) if edge_score is None else edge_score,
            edge_count=torch.ones_like(edge_type),
            **dict.fromkeys(self.extras("edge")),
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
            **{key: graph[key][kept] for key in (*NODE_FIELDS, *graph.extras("node"))},
            edge_index=position[graph.edge_index],
            attribute_node=described[described >= 0],
            attribute_type=graph.attribute_type[described >= 0],
            attribute_score=graph.attribute_score[described >= 0],
        )

    def edge_subgraph(self, subset: Tensor) -> "SceneGraph":
        """All nodes, with the edges of a mask or an index."""
        graph = self.unified()
        rows = {key: value[subset] for key, value in graph.extras("edge").items()}
        return graph.replace(**rows, **{key: graph[key][..., subset] for key in EDGE_FIELDS})

    def _shares_names(self) -> bool:
        many = self.vocabulary
        return not isinstance(self, Batch) or many.count(many[0]) == len(many)

    # What follows replaces PyG's guesses by the schema.

    def is_node_attr(self, key: str) -> bool:
        return key not in _OURS - LEVELS.keys() and self.level(key) == "node"

    def is_edge_attr(self, key: str) -> bool:
        return key not in _OURS - LEVELS.keys() and self.level(key) == "edge"

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "attribute_node":
            return self.num_nodes
        return super().__inc__(key, value, *args, **kwargs)

    def __init_subclass__(cls) -> None:
        """PyG makes a batch's class itself, and unbatches by slices that go stale."""
        if issubclass(cls, Batch):
            cls.to_data_list = cls.unbatch
            cls.get_example = lambda batch, index: batch.unbatch([int(index)])[0]


def with_zero_rows(value: Tensor, count: int) -> Tensor:
    """[rows + count, ...]: a field's value for nodes or edges that a view adds."""
    return torch.cat([value, value.new_zeros(count, *value.shape[1:])])
