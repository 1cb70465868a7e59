"""RoIAlign (He et al. 2017) as matrix products.

Bilinear sampling is separable, so each output bin is a weighted sum of the map's cells, with
weights that all channels share. torchvision's kernel works them out channel by channel.
"""

import torch
from torch import Tensor

BINS, _SAMPLES = 7, 2


def _axis_weights(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """[boxes, BINS, cells]: how much each cell along one axis adds to each bin."""
    count = BINS * _SAMPLES
    fraction = (torch.arange(count, device=start.device) + 0.5) / count
    points = (torch.lerp(start[:, None], end[:, None], fraction) * cells - 0.5).clamp(0, cells - 1)
    distance = points[..., None] - torch.arange(cells, device=start.device)
    return (1 - distance.abs()).clamp(min=0).unflatten(1, (BINS, _SAMPLES)).mean(2)


def _weights(feature_map: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    x0, y0, x1, y1 = boxes.T
    return _axis_weights(y0, y1, feature_map.size(1)), _axis_weights(x0, x1, feature_map.size(2))


def roi_align(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """[boxes, channels, BINS, BINS] from a [channels, rows, columns] map and normalised boxes."""
    down, across = _weights(feature_map, boxes)
    return torch.einsum("nxw,nycw->ncyx", across, torch.einsum("nyh,chw->nycw", down, feature_map))


def region_features(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """[boxes, channels]: the mean over the bins of `roi_align`."""
    down, across = _weights(feature_map, boxes)
    return (down.mean(1)[:, :, None] * across.mean(1)[:, None]).flatten(1) @ feature_map.flatten(
        1
    ).T
