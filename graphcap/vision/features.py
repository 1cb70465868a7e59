"""Region and grid features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from graphcap.graph.indexing import Padding
from graphcap.graph.labels import UNLABELLED, Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.devices import autocast, compute_dtype
from graphcap.vision.backbones import Backbone, freeze_for_inference
from graphcap.vision.config import USUAL_SIZE, FeatureConfig
from graphcap.vision.pooling import stacked_region_features
from graphcap.vision.stacks import Stacks, normalised


class Extractor:
    """Without a backbone of its own, it pools from the detector's maps."""

    def __init__(self, config: FeatureConfig, device: torch.device) -> None:
        self.config, self.device, self.backbone = config, device, None
        self.size, self.stride = config.size or USUAL_SIZE, config.stride or config.usual_stride
        if config.backbone != "detector":
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)  # Random weights, too, must be repeatable.
                self.backbone = Backbone(config).to(device)
            freeze_for_inference(self.backbone, compute_dtype(config.precision, device))
            self.size, self.stride = self.backbone.spec.size, self.backbone.spec.stride
        self.cells = max(self.size // self.stride, 1)

    @property
    def name(self) -> str:
        """A name that differs wherever its own backbone's features would."""
        assert self.backbone is not None
        config, weights = self.config, "" if self.config.pretrained else " (random weights)"
        where = f"at {self.size} px, stride {self.stride}{self.backbone.spec.note}"
        return f"{config.kind} from {config.backbone}{weights} {where}"

    @torch.no_grad()
    def maps(self, photos: Sequence[Image.Image]) -> Stacks:
        """A [channels, rows, columns] map for each photo."""
        backbone, side = self.backbone, self.size
        assert backbone is not None
        stacks = Stacks.of(photos, lambda _: (side, side), self.device, on_cpu=4)
        spec = backbone.spec
        mean, std = ([255 * value for value in part] for part in (spec.mean, spec.std))
        with autocast(self.config.precision, self.device):
            maps = [backbone(normalised(pixels, mean, std)) for pixels in stacks.tensors]
        return Stacks(maps, stacks.places)

    def square(self, maps: Stacks) -> Tensor:
        """[photos, channels, cells, cells]: the maps as a store keeps them, and rounds them."""
        pooled = [F.adaptive_avg_pool2d(stack.float(), self.cells) for stack in maps.tensors]
        return _as_stored(maps.in_order(pooled))

    def regions(self, graph: SceneGraph, maps: Stacks) -> SceneGraph:
        """The batch with its region features."""
        padding = Padding(graph.batch, graph.ptr)
        boxes = padding.pad(graph.box)
        parts = [
            stacked_region_features(stack.float(), boxes[places])
            for stack, places in zip(*maps, strict=True)
        ]
        return graph.replace(features=_as_stored(padding.unpad(maps.in_order(parts))))

    def grid(self, maps: Stacks) -> SceneGraph:
        """A batch whose nodes are the cells of each photo's map."""
        features = self.square(maps).flatten(2).mT
        photos, cells = features.shape[:2]
        steps = torch.arange(self.cells, device=self.device) / self.cells
        corner = torch.cartesian_prod(steps, steps).flip(1).repeat(photos, 1)
        fields = {
            "label": torch.zeros(len(corner), dtype=torch.long, device=self.device),
            "box": torch.cat([corner, corner + 1 / self.cells], dim=1).clamp(max=1),
            "features": features.flatten(0, 1),
        }
        ptr = torch.arange(photos + 1, device=self.device) * cells
        return SceneGraph.batched(fields, Labels((UNLABELLED,)), ptr)


def _as_stored(features: Tensor) -> Tensor:
    limit = torch.finfo(torch.float16).max
    return features.clamp(-limit, limit).half().float()
