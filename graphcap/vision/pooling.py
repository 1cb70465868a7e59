"""RoIAlign (He et al. 2017) as matrix products.

Bilinear sampling is separable, so each output bin is a weighted sum of the map's cells, with
weights that all channels share. torchvision's CPU kernel works them out channel by channel.

Maps are [photos, channels, rows, columns], and boxes are normalised.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from graphcap.runtime.devices import is_asynchronous

BINS, _SAMPLES = 7, 2


def _axis_weights(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """[..., BINS, cells]: how much each cell along one axis adds to each bin of each box."""
    count = BINS * _SAMPLES
    fraction = (torch.arange(count, device=start.device) + 0.5) / count
    points = torch.lerp(start[..., None], end[..., None], fraction) * cells - 0.5
    distance = points.clamp(0, cells - 1)[..., None] - torch.arange(cells, device=start.device)
    return (1 - distance.abs()).clamp(min=0).unflatten(-2, (BINS, _SAMPLES)).mean(-2)


def _weights(maps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    x0, y0, x1, y1 = boxes.unbind(-1)
    return _axis_weights(y0, y1, maps.size(-2)), _axis_weights(x0, x1, maps.size(-1))


def _by_photo(maps: Tensor, boxes: Tensor, photo: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(maps, boxes.split(photo.bincount(minlength=len(maps)).tolist()), strict=True)


def roi_align(maps: Tensor, boxes: Tensor, photo: Tensor) -> Tensor:
    """[boxes, channels, BINS, BINS], for [boxes, 4] in the order of the `photo` that each is in."""
    if is_asynchronous(maps.device):  # One kernel takes all photos.
        from torchvision import ops

        (rows, columns), (x0, y0, x1, y1) = maps.shape[2:], boxes.T
        corners = [photo.float(), x0 * columns, y0 * rows, x1 * columns, y1 * rows]
        return ops.roi_align(maps.float(), torch.stack(corners, 1), BINS, 1, _SAMPLES, aligned=True)
    parts = []
    for own_map, own_boxes in _by_photo(maps, boxes, photo):
        down, across = _weights(own_map, own_boxes)
        by_row = torch.einsum("nyh,chw->nycw", down, own_map)
        parts.append(torch.einsum("nxw,nycw->ncyx", across, by_row))
    return torch.cat(parts)


def region_features(maps: Tensor, boxes: Tensor, photo: Tensor) -> Tensor:
    """[boxes, channels]: the mean over the bins of `roi_align`."""
    if is_asynchronous(maps.device):
        return roi_align(maps, boxes, photo).mean((2, 3))
    return torch.cat([stacked_region_features(*own) for own in _by_photo(maps, boxes, photo)])


def stacked_region_features(maps: Tensor, boxes: Tensor) -> Tensor:
    """The same from [photos, boxes, 4] to [photos, boxes, channels], or for one photo alone."""
    down, across = (weights.mean(-2) for weights in _weights(maps, boxes))
    return (down[..., :, None] * across[..., None, :]).flatten(-2) @ maps.flatten(-2).mT
