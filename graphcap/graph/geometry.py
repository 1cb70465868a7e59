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
    return (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = overlap(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-12)


def box_features(box: Tensor) -> Tensor:
    """[..., BOX_FEATURES]: corners, size, log size and root area, each of about unit scale."""
    return torch.cat(_box_rows(box.movedim(-1, 0))).movedim(0, -1).contiguous()


def pair_features(a: Tensor, b: Tensor) -> Tensor:
    """[..., PAIR_FEATURES]: both boxes, and where `b` lies relative to `a`."""
    # With the coordinates first, each operation runs along the pairs, and so is vectorised.
    a, b = (box.movedim(-1, 0).contiguous() for box in (a, b))
    boxes = a.movedim(0, -1), b.movedim(0, -1)
    size_a, size_b, shared = _size(a[:2], a[2:]), _size(b[:2], b[2:]), overlap(*boxes)
    offset = (b[:2] + b[2:]) / 2 - (a[:2] + a[2:]) / 2
    extent = _size(a[:2].minimum(b[:2]), a[2:].maximum(b[2:]))
    shares = torch.stack([iou(*boxes), shared / size_a.prod(0), shared / size_b.prod(0)])
    rows = [
        *_box_rows(a),
        *_box_rows(b),
        _asinh(offset / size_a),
        _asinh(offset / size_b),
        (size_b / size_a).log(),
        2 * (b - a) / torch.cat([extent, extent]),
        _asinh((offset.abs() - (size_a + size_b) / 2) * 8),
        3 * shares - 1,
    ]
    return torch.cat(rows).movedim(0, -1).contiguous()


def _size(low: Tensor, high: Tensor) -> Tensor:
    return (high - low).clamp(min=_SMALLEST_SIDE)


def _box_rows(box: Tensor) -> list[Tensor]:
    """The features of [4, ...] boxes, along the first dimension."""
    size = _size(box[:2], box[2:])
    return [4 * box - 2, 4 * size - 1, size.log() + 2, 4 * size.prod(0, keepdim=True).sqrt() - 1]


def _asinh(x: Tensor) -> Tensor:
    """torch's own is not vectorised on a CPU."""
    return (x.abs() + (x * x + 1).sqrt()).log().copysign(x)
