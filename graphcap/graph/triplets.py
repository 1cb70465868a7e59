"""MotifNet's form of a scene graph: G = (B, O, R) in Mozes et al., section 3.1."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import FIELDS, SceneGraph

_IN_TRIPLETS = ("box", "label", "edge_index", "edge_type")


@dataclass
class Triplets:
    """Unpacks as `boxes, objects, relations`.

    Attributes:
        boxes: B, [nodes, 4].
        objects: O, [nodes] labels.
        relations: R, [edges, 3]: subject, object, predicate, in neural-motifs' order.
        names: The names behind the labels and predicates.
        ptr: For a batch, the [graphs + 1] boundaries between its graphs' nodes.
        rest: The fields that the form has no place for, such as scores.
    """

    boxes: Tensor
    objects: Tensor
    relations: Tensor
    names: Labels
    ptr: Tensor | None = None
    rest: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, index: int) -> Tensor:
        return (self.boxes, self.objects, self.relations)[index]


def to_triplets(graph: SceneGraph) -> Triplets:
    graph = graph.unified()
    relations = torch.stack([*graph.edge_index, graph.edge_type], dim=1)
    rest = {key: graph[key] for key in FIELDS if key not in _IN_TRIPLETS} | graph.extras()
    return Triplets(graph.box, graph.label, relations, graph.names, graph.get("ptr", None), rest)


def from_triplets(triplets: Triplets) -> SceneGraph:
    fields = triplets.rest | {
        "box": triplets.boxes,
        "label": triplets.objects,
        "edge_index": triplets.relations[:, :2].T.contiguous(),
        "edge_type": triplets.relations[:, 2].contiguous(),
    }
    if triplets.ptr is None:
        return SceneGraph(**fields, names=triplets.names)
    return SceneGraph.batched(fields, triplets.names, triplets.ptr)
