"""How people name the fields of graphs that they build in PyG or networkx."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from graphcap.runtime.errors import GraphcapError


def _with_plurals(keys: str) -> tuple[str, ...]:
    return tuple(key + ending for key in keys.split() for ending in ("", "s", "es"))


NODE_KEYS = _with_plurals(
    "node_label node_name object_name object label name class_name class category node"
)
EDGE_KEYS = _with_plurals(
    "edge_label edge_name predicate_name predicate relation relationship rel edge_type edge_attr "
    "label name type"
)
BOX_KEYS = _with_plurals("box bbox")


def first_key(fields: Container[str], keys: Iterable[str]) -> str | None:
    return next((key for key in keys if key in fields), None)


def as_attributes(value: str | Iterable[str] | None) -> list[str]:
    """One node's attributes, given as a list or as a single name."""
    return [name for name in ([value] if isinstance(value, str) else value or ()) if name]


def relative_boxes(boxes: Any, graph: Mapping[str, Any]) -> Tensor:
    """[nodes, 4] in 0..1, of xyxy boxes that are so already or in the `graph`'s pixels."""
    boxes = torch.as_tensor(boxes, dtype=torch.float).detach().cpu().reshape(-1, 4)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise GraphcapError("A box ends before it starts. Give boxes as xyxy, not as xywh.")
    if (boxes >= 2).any():
        if not ("width" in graph and "height" in graph):
            raise GraphcapError(
                "These boxes are in pixels. Divide them by the photo's size, or give the graph "
                "its `width` and `height`."
            )
        boxes = boxes / torch.tensor([float(graph["width"]), float(graph["height"])] * 2)
    return boxes.clamp(0, 1)
