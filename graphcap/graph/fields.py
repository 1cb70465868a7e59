"""The fields of a scene graph, and each graph's share of them in a batch."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import Data

from graphcap.runtime.errors import GraphcapError

NODE_FIELDS = ("label", "box", "score", "features")
EDGE_FIELDS = ("edge_index", "edge_type", "edge_score", "edge_count")
ATTRIBUTE_FIELDS = ("attribute_node", "attribute_type", "attribute_score")
FIELDS = NODE_FIELDS + EDGE_FIELDS + ATTRIBUTE_FIELDS
NAMED_FIELDS = {"label": "objects", "edge_type": "predicates", "attribute_type": "attributes"}

Level = Literal["node", "edge", "attribute", "graph"]
LEVELS: dict[str, Level] = {
    **dict.fromkeys(NODE_FIELDS, "node"),
    **dict.fromkeys(EDGE_FIELDS, "edge"),
    **dict.fromkeys(ATTRIBUTE_FIELDS, "attribute"),
}


def cat_dim(key: str) -> int:
    """Along which PyG concatenates a field."""
    return -1 if "index" in key else 0


def split_fields(
    batch: Data, levels: Mapping[str, Level], places: Iterable[int]
) -> Iterator[dict[str, Any]]:
    """The fields of the graphs at `places`. `levels` are those of the user's own fields."""
    starts, columns = batch.ptr.tolist(), {}
    groups = {
        "edge": _grouped(batch, batch.edge_index[0], EDGE_FIELDS),
        "attribute": _grouped(batch, batch.attribute_node, ATTRIBUTE_FIELDS),
    }
    for key, level in {**LEVELS, **levels}.items():
        value, bounds = batch[key], starts
        if level == "graph":
            bounds = _graph_bounds(batch, key)
        elif level != "node":
            order, bounds = groups[level]
            value = value.index_select(cat_dim(key), order)
        columns[key] = value, bounds

    def part(key: str, place: int) -> Any:
        value, bounds = columns[key]
        if not isinstance(value, Tensor):
            return value[place] if bounds else value
        if bounds:
            first, last = bounds[place : place + 2]
            value = value.narrow(cat_dim(key), first, last - first)
        return value - starts[place] if key == "attribute_node" or "index" in key else value

    return ({key: part(key, place) for key in columns} for place in places)


def _grouped(batch: Data, nodes: Tensor, fields: tuple[str, ...]) -> tuple[Tensor, list[int]]:
    """The order that groups `fields` by the graph of `nodes`, and each graph's bounds in it."""
    if any(batch[field].size(-1) != len(nodes) for field in fields):
        raise GraphcapError(f"{', '.join(fields)} differ in length: change them together.")
    owner, order = batch.batch[nodes].sort(stable=True)
    graphs = torch.arange(len(batch.ptr), device=owner.device)
    return order, torch.searchsorted(owner, graphs).tolist()


def _graph_bounds(batch: Data, key: str) -> list[int]:
    """Each graph's bounds in a field of whole graphs. Empty if they all share its value."""
    value, graphs = batch[key], batch.num_graphs
    if isinstance(value, Tensor) and value.dim():
        length = value.size(cat_dim(key))
    else:
        length = len(value) if isinstance(value, list) and len(value) == graphs else 0
    slices = getattr(batch._store, "_slice_dict", {}).get(key)
    if isinstance(slices, Tensor) and slices[-1] == length:
        return slices.tolist()
    each, rest = divmod(length, graphs)
    return list(range(0, length + 1, each)) if each and not rest else []
