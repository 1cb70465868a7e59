"""Region and grid features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from graphcap.devices import autocast, compute_dtype
from graphcap.errors import GraphcapError
from graphcap.graph.labels import UNLABELLED, Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.backbones import Backbone, freeze_for_inference
from graphcap.vision.config import FeatureConfig
from graphcap.vision.detection import Detection, resized
from graphcap.vision.pooling import region_features


class Extractor:
    def __init__(self, config: FeatureConfig, device: torch.device) -> None:
        self.config, self.device, self.backbone = config, device, None
        self.cells = config.size // config.stride
        if config.backbone != "detector":
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)  # Random weights, too, must be repeatable.
                self.backbone = Backbone(config).to(device)
            freeze_for_inference(self.backbone, compute_dtype(config.precision, device))

    @torch.no_grad()
    def maps(self, photos: Sequence[Image.Image], detections: Sequence[Detection]) -> list[Tensor]:
        """A [channels, rows, columns] map per photo."""
        if self.backbone is None:
            if any(found.feature_map is None for found in detections):
                raise GraphcapError("This detector has no feature map. Set features.backbone.")
            return [
                found.feature_map.float() for found in detections if found.feature_map is not None
            ]
        side = self.config.size
        pixels = torch.stack([pil_to_tensor(resized(photo, side, side)) for photo in photos])
        pixels = pixels.to(self.device, memory_format=torch.channels_last).float()
        mean, std = (
            255 * pixels.new_tensor([self.backbone.mean, self.backbone.std])[..., None, None]
        )
        with autocast(self.config.precision, self.device):
            return list(self.backbone(pixels.sub_(mean).div_(std)).float())

    def square(self, feature_map: Tensor) -> Tensor:
        """The map at the one size that a store keeps, rounded as the store rounds it."""
        if feature_map.shape[1:] != (self.cells, self.cells):
            feature_map = F.adaptive_avg_pool2d(feature_map, self.cells)
        return _as_stored(feature_map)

    def nodes(self, graph: SceneGraph, feature_map: Tensor) -> SceneGraph:
        """The graph with its region features or, for a grid, a graph of the map's cells."""
        if self.config.kind == "regions":
            return graph.replace(features=_as_stored(region_features(feature_map, graph.box)))
        steps = torch.arange(self.cells, device=self.device) / self.cells
        corner = torch.cartesian_prod(steps, steps).flip(1)
        return SceneGraph(
            label=torch.zeros(len(corner), dtype=torch.long, device=self.device),
            box=torch.cat([corner, corner + 1 / self.cells], dim=1).clamp(max=1),
            features=self.square(feature_map).flatten(1).T,
            names=Labels((UNLABELLED,)),
        )


def _as_stored(features: Tensor) -> Tensor:
    limit = torch.finfo(torch.float16).max
    return features.clamp(-limit, limit).half().float()
