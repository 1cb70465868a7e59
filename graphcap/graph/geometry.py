"""Boxes as [..., 4] xyxy tensors."""

import torch
from torch import Tensor

BOX_FEATURES = 9
PAIR_FEATURES = 2 * BOX_FEATURES + 15
_SMALLEST_SIDE = 1e-3


def area(box: Tensor) -> Tensor:
    return (box[..., 2:] - box[..., :2]).clamp(min=0).prod(-1)


def centre(box: Tensor) -> Tensor:
    return (box[..., :2] + box[..., 2:]) / 2


def mirror(box: Tensor) -> Tensor:
    """Normalised boxes in the photo flipped left to right."""
    x0, y0, x1, y1 = box.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], -1)


def union(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1)


def overlap(a: Tensor, b: Tensor) -> Tensor:
    return area(torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])], -1))


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = overlap(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-12)


def box_features(box: Tensor) -> Tensor:
    """[..., BOX_FEATURES]: corners, size, log size and root area, each of about unit scale."""
    size = (box[..., 2:] - box[..., :2]).clamp(min=_SMALLEST_SIDE)
    root_area = size.prod(-1, keepdim=True).sqrt()
    return torch.cat([4 * box - 2, 4 * size - 1, size.log() + 2, 4 * root_area - 1], -1)


def pair_features(a: Tensor, b: Tensor) -> Tensor:
    """[..., PAIR_FEATURES]: both boxes, and where `b` lies relative to `a`."""
    size_a, size_b = ((x[..., 2:] - x[..., :2]).clamp(min=_SMALLEST_SIDE) for x in (a, b))
    offset, shared = centre(b) - centre(a), overlap(a, b)
    extent = (union(a, b)[..., 2:] - union(a, b)[..., :2]).clamp(min=_SMALLEST_SIDE)
    shares = torch.stack([iou(a, b), shared / size_a.prod(-1), shared / size_b.prod(-1)], -1)
    return torch.cat(
        [
            box_features(a),
            box_features(b),
            (offset / size_a).asinh(),
            (offset / size_b).asinh(),
            (size_b / size_a).log(),
            2 * (b - a) / torch.cat([extent, extent], -1),
            ((offset.abs() - (size_a + size_b) / 2) * 8).asinh(),
            3 * shares - 1,
        ],
        -1,
    )
