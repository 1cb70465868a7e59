"""MotifNet's feature of a pair: the pixels of its union box, or its layout alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.graph.geometry import PAIR_FEATURES, pair_features, union
from graphcap.graph.scene_graph import SceneGraph
from graphcap.ops.products import Linear, LinearGELU
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.interface import union_boxes
from graphcap.vision.pooling import BINS, roi_align

_MASK = 4 * BINS - 1


def box_masks(subject: Tensor, target: Tensor) -> Tensor:
    """[pairs, 2, 27, 27]: how much of each cell of the union box the two boxes cover, less 0.5."""
    around = union(subject, target)[:, None]
    origin, size = around[..., :2], (around[..., 2:] - around[..., :2]).clamp(min=1e-6)
    boxes = torch.stack([subject, target], dim=1)
    low, high = (_MASK * (corner - origin) / size for corner in boxes.split(2, dim=-1))
    edge = torch.arange(_MASK, device=subject.device)
    across, down = (
        (high[..., None].minimum(edge + 1) - low[..., None].maximum(edge)).relu().unbind(2)
    )
    return down[..., :, None] * across[..., None, :] - 0.5


class PixelUnion(nn.Module):
    """RoIAlign of the union box plus convolutions of the two masks, through two linear layers."""

    def __init__(self, config: RelationModelConfig, features: int) -> None:
        super().__init__()
        channels, width = config.union_channels, config.pair_width
        self.narrow = nn.Identity() if features == channels else nn.Conv2d(features, channels, 1)
        self.masks = nn.Sequential(
            nn.Conv2d(2, channels // 2, 7, stride=2, padding=3),
            nn.ReLU(),
            nn.BatchNorm2d(channels // 2),
            nn.MaxPool2d(3, stride=2, padding=1),
            nn.Conv2d(channels // 2, channels, 3, padding=1),
            nn.ReLU(),
            nn.BatchNorm2d(channels),
        )
        self.first, self.second = Linear(channels * BINS**2, width), Linear(width, width)

    def forward(self, graph: SceneGraph, pairs: Tensor, maps: Tensor) -> Tensor:
        pooled = roi_align(self.narrow(maps), *union_boxes(graph, pairs))
        x = (pooled + self.masks(box_masks(*graph.box[pairs]))).flatten(1)
        return self.second(F.dropout(self.first(x).relu(), 0.5, self.training))


class LayoutUnion(nn.Module):
    """A network of what the union box would show: the two labels, and where their boxes lie."""

    def __init__(self, config: RelationModelConfig, objects: int) -> None:
        super().__init__()
        width = config.pair_width
        self.subject, self.object = nn.Embedding(objects, width), nn.Embedding(objects, width)
        for table in (self.subject, self.object):
            nn.init.normal_(table.weight, std=0.3)
            nn.init.zeros_(table.weight[0])  # The unknown label, which is never trained.
        # Saved weights know a layer by its position, which the identity keeps.
        self.geometry = nn.Sequential(
            LinearGELU(PAIR_FEATURES, width), nn.Identity(), Linear(width, width)
        )
        self.joint = nn.Sequential(nn.GELU(), nn.Dropout(config.dropout), LinearGELU(width, width))

    def forward(self, graph: SceneGraph, pairs: Tensor, maps: None) -> Tensor:
        where = self.geometry(pair_features(*graph.box[pairs]))
        subject, target = self.subject(graph.label[pairs[0]]), self.object(graph.label[pairs[1]])
        # In place, since each new [pairs, width] tensor pushes another out of the cache.
        x = where.to(subject.dtype).add_(subject).add_(target).addcmul_(subject, target)
        return self.joint(x)
