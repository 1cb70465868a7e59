"""Yao et al.'s eleven spatial relations (section 3.2, figure 4)."""

import torch
from torch import Tensor

from graphcap.graph.chunks import chunk_size
from graphcap.graph.geometry import centre, iou
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.scene_graph import SceneGraph

SPATIAL_CLASSES = (
    "no spatial relation",
    "contains",
    "lies inside",
    "overlaps",
    *(f"towards {45 * octant}-{45 * (octant + 1)} degrees" for octant in range(8)),
)
"""Names by the paper's class number, which is a spatial edge's `edge_type`."""

_TOLERANCE = 1e-6  # Above float32's rounding of a normalised box, and far below one pixel.
_CHUNK_PAIRS = 1 << 16


def spatial_class(a: Tensor, b: Tensor) -> Tensor:
    """The class of the edge from box `a` to box `b` ([..., 4] each), or 0 for no edge.

    The first that holds: identical 3; a contains b 1; b contains a 2; IoU above 0.5 or the same
    centre 3; centres closer than half the diagonal, ceil(θ / 45°) + 3, where θ in (0°, 360°] is
    the direction from a to b, counter-clockwise with y pointing up.
    """
    inward = torch.cat([b[..., :2] - a[..., :2], a[..., 2:] - b[..., 2:]], -1)
    contains, inside = (inward >= -_TOLERANCE).all(-1), (inward <= _TOLERANCE).all(-1)

    right, down = (centre(b) - centre(a)).unbind(-1)
    # Comparisons in place of atan2 settle the axes and diagonals exactly.
    upper = torch.where(down.abs() > _TOLERANCE, down < 0, right < 0)
    x, y = torch.where(upper, right, -right), down.abs()
    past = (y - x > _TOLERANCE).long() + (x < -_TOLERANCE).long() + (y + x < -_TOLERANCE).long()
    direction = torch.where(upper, 4, 8) + past

    near = right.square() + down.square() < 0.5 - _TOLERANCE
    overlaps = (iou(a, b) > 0.5 + _TOLERANCE) | (right.abs().maximum(y) <= _TOLERANCE)
    result = torch.where(overlaps, 3, direction * near)
    return torch.where(contains | inside, contains.long() + 2 * inside.long(), result)


def spatial_graph(graph: SceneGraph) -> SceneGraph:
    """The graph's nodes with spatial edges only. Only the objects that have a box get any."""
    (batch, ptr), has_box = graph.membership(), graph.box.any(-1)
    (nodes,) = (has_box & (graph.node_type == 0) if graph.names.original else has_box).nonzero().T
    pairs = nodes[ordered_pairs(batch[nodes], torch.searchsorted(nodes, ptr))]
    chunks = pairs.split(chunk_size(_CHUNK_PAIRS, pairs.device), dim=1)
    classes = torch.cat([spatial_class(*graph.box[chunk]) for chunk in chunks])
    linked = classes > 0
    return graph.with_edges(pairs[:, linked], classes[linked], SPATIAL_CLASSES)
