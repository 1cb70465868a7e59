"""Whatever graph a user has, as a `SceneGraph`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from graphcap.graph.foreign import (
    BOX_KEYS,
    EDGE_KEYS,
    NODE_KEYS,
    as_attributes,
    first_key,
    relative_boxes,
)
from graphcap.graph.labels import UNLABELLED, Labels
from graphcap.graph.notation import PlainGraph
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError

_NODE_INDEX_KEYS = ("label", "labels", "node_label", "x", "y")
_EDGE_INDEX_KEYS = ("edge_type", "edge_label", "edge_attr")
_IMAGE_KEYS = ("image_id", "caption", "captions", "split")


def is_graph(value: object) -> bool:
    """Whether it is one graph or batch that is not written as text, and not a list of them."""
    return isinstance(value, Data | PlainGraph) or hasattr(value, "is_multigraph")


def as_scene_graph(graph: Any, names: Labels | None = None) -> SceneGraph:
    """Takes a `SceneGraph`, PyG `Data` or `Batch`, a networkx graph, or a graph written as text.

    Its `image_id`, `captions` and `split` come along.

    Args:
        names: What the labels stand for, where `Data` has them as indices.
    """
    if isinstance(graph, SceneGraph):
        return graph
    if isinstance(graph, str):
        return SceneGraph.from_text(graph)
    if isinstance(graph, PlainGraph):
        return SceneGraph.from_names(graph.objects, graph.relations, attributes=graph.attributes)
    if not is_graph(graph):
        raise GraphcapError(
            f"A {type(graph).__name__} is no graph. Give a SceneGraph, PyG's Data, a networkx "
            "graph, or text such as '(woman, feed, giraffe)'."
        )
    if isinstance(graph, Batch):
        return SceneGraph.collate([as_scene_graph(one, names) for one in graph.to_data_list()])
    if isinstance(graph, Data):
        fields = graph.to_dict()
        result = _from_data(fields, names)
    else:
        from graphcap.graph.networkx import from_networkx  # Slow to import, and seldom needed.

        fields, result = graph.graph, from_networkx(graph)
    return result.update({key: fields[key] for key in _IMAGE_KEYS if key in fields})


def _from_data(data: dict[str, Any], names: Labels | None) -> SceneGraph:
    edge_index = torch.as_tensor(data.get("edge_index", ()), dtype=torch.long)
    if edge_index.numel() and (edge_index.dim() != 2 or len(edge_index) != 2):
        raise GraphcapError("Give `edge_index` the shape [2, edges], with subjects above objects.")
    subjects, targets = edge_index.reshape(2, -1).tolist()
    fields = {key: data[key] for key in ("score", "edge_score", "features") if key in data}
    if isinstance(x := data.get("x"), Tensor) and x.is_floating_point() and x.dim() == 2:
        fields.setdefault("features", x)

    objects, predicates = _read_labels(data, names)
    if objects is None and "features" in fields:
        objects = [UNLABELLED] * len(fields["features"])
    if objects is None:
        raise GraphcapError("This Data names no objects. Give it label=['woman', 'giraffe'].")
    described = data.get("attributes", [()] * len(objects))
    rows = fields | {"attributes": described, "edge_label": predicates}
    for key, value in rows.items():
        count, kind = (len(subjects), "edges") if "edge" in key else (len(objects), "nodes")
        if len(value) != count:
            raise GraphcapError(
                f"This Data has {count} {kind}, and `{key}` for {len(value)}. Give one for each."
            )
    box_key = first_key(data, BOX_KEYS)
    return SceneGraph.from_names(
        objects,
        zip(subjects, predicates, targets, strict=True),
        relative_boxes(data[box_key], data) if box_key else None,
        [(node, name) for node, own in enumerate(described) for name in as_attributes(own)],
        None,
        **{key: torch.as_tensor(value).detach().float().cpu() for key, value in fields.items()},
    )


def _read_labels(data: dict[str, Any], names: Labels | None) -> tuple[list[str] | None, list[str]]:
    """The names of the objects, if it has any, and of the predicates."""
    names = names or next((value for value in data.values() if isinstance(value, Labels)), Labels())
    lists = {key: list(map(str, value)) for key, value in data.items() if _is_names(value)}
    indices = {key: value.flatten().tolist() for key, value in data.items() if _is_indices(value)}
    if len(indices.get("y", ())) == 1:  # The whole graph's class.
        del indices["y"]
    edge_key = first_key(lists, EDGE_KEYS) if len(data.get("edge_index", ())) else None
    node_key = first_key(lists.keys() - {edge_key}, (*NODE_KEYS, "x", "y"))
    if edge_key in NODE_KEYS and (node_key is None or first_key(indices, _EDGE_INDEX_KEYS)):
        node_key, edge_key = edge_key, None  # `label` and `name` are the nodes' first.

    def labels(key: str | None, index_keys: Sequence[str], kind: str) -> list[str] | None:
        listed, known = lists.get(key or ""), getattr(names, kind)
        index_key = first_key(indices, index_keys)
        if index_key is None or (listed and known):
            return listed
        return _look_up(indices[index_key], listed or known, index_key, kind, is_known=not listed)

    objects = labels(node_key, _NODE_INDEX_KEYS, "objects")
    return objects, labels(edge_key, _EDGE_INDEX_KEYS, "predicates") or []


def _is_names(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_list and all(isinstance(item, str) for item in value)


def _is_indices(value: Any) -> bool:
    is_whole = isinstance(value, Tensor) and not value.is_floating_point()
    return is_whole and value.dim() > 0 and value.numel() == len(value)


def _look_up(
    indices: list[int], names: Sequence[str], key: str, kind: str, *, is_known: bool
) -> list[str]:
    """Each row's name. Unless `names` is known to be a vocabulary, it may name the rows itself."""
    can_index = all(0 <= index < len(names) for index in indices)
    found = [names[index] for index in indices] if can_index else None
    cure = f"Say what the indices stand for, with names=graphcap.Labels({kind}=(...))"
    if not is_known and len(names) == len(indices):
        if found not in (None, names) and len(set(names)) == len(names):
            raise GraphcapError(
                f"This Data's list of {kind} may name each row, or be what `{key}` indexes. "
                f"{cure} in place of the list, or leave `{key}` out."
            )
        return list(names)
    if found is None:
        raise GraphcapError(
            f"This Data's `{key}` goes up to {max(indices)}, and has {len(names)} names. {cure}."
        )
    return found
