"""torchvision's Faster R-CNN on one feature map, as both papers use it."""

from collections.abc import Sequence
from typing import Self

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

from graphcap.detection.config import FasterRCNNConfig
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.backbones import Backbone
from graphcap.vision.detection import Detections, Detector
from graphcap.vision.stacks import Stacks, resized

_POOLED = 7


class _Trunk(nn.Module):
    """The backbone, narrowed to the heads' width. It keeps its last map for region features."""

    def __init__(self, config: FasterRCNNConfig, load_weights: bool) -> None:
        super().__init__()
        self.backbone = Backbone(config, load_weights, stage=config.stage)
        self.backbone.requires_grad_(not config.freeze_backbone)
        wide = self.backbone.out_channels
        self.out_channels = min(wide, config.channels)
        self.narrow = nn.Conv2d(wide, self.out_channels, 1) if wide > config.channels else None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()  # Batches of a few photos are too small for batch statistics.
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        wide = self.backbone(pixels.contiguous(memory_format=torch.channels_last))
        self.last_map = wide.detach()
        return wide if self.narrow is None else self.narrow(wide)


class FasterRCNN(Detector):
    """Label 0 of `names`, the unknown one, serves as the background."""

    def __init__(self, config: FasterRCNNConfig, names: Labels, load_weights: bool = True) -> None:
        super().__init__()
        self.names, self.config = names, config
        trunk = _Trunk(config, load_weights)
        self.spec = spec = trunk.backbone.spec
        self.map_note = "" if config.stride in (None, spec.stride) else f", stride {spec.stride}"
        self.network = detection.FasterRCNN(
            trunk,
            image_mean=list(spec.mean),
            image_std=list(spec.std),
            size_divisible=spec.size if spec.fixed_size else 32,
            rpn_anchor_generator=AnchorGenerator((tuple(config.anchors),), ((0.5, 1.0, 2.0),)),
            rpn_pre_nms_top_n_train=6 * config.proposals,
            rpn_pre_nms_top_n_test=6 * config.proposals,
            rpn_post_nms_top_n_train=config.proposals,
            rpn_post_nms_top_n_test=config.proposals,
            box_roi_pool=MultiScaleRoIAlign(["0"], _POOLED, sampling_ratio=2),
            box_head=TwoMLPHead(trunk.out_channels * _POOLED**2, config.hidden),
            box_predictor=FastRCNNPredictor(config.hidden, len(names.objects)),
            box_score_thresh=0.01,
            box_nms_thresh=config.nms,
            box_batch_size_per_image=config.sampled_regions,
        )
        # Photos arrive resized, by the filter that all of graphcap uses.
        self.network.transform.resize = lambda image, target: (image, target)

    def _pixels(self, photo: Image.Image) -> tuple[Tensor, Tensor]:
        """The photo at the model's size, and the scale from normalised boxes to its pixels."""
        scale = self.config.size / max(photo.size)
        photo = resized(photo, (photo.width * scale, photo.height * scale))
        pixels = to_tensor(photo).to(next(self.parameters()).device)
        return pixels, pixels.new_tensor(photo.size * 2)

    def forward(self, photos: Sequence[Image.Image], graphs: Sequence[SceneGraph]) -> Tensor:
        """The sum of the proposal and region losses."""
        pixels, scales = zip(*map(self._pixels, photos), strict=True)
        targets = [
            {"boxes": graph.box * scale, "labels": graph.label}
            for graph, scale in zip(graphs, scales, strict=True)
        ]
        return torch.stack(list(self.network(list(pixels), targets).values())).sum()

    @torch.no_grad()
    def detect(self, photos: Sequence[Image.Image]) -> Detections:
        """Photo by photo, as torchvision's heads work in any case."""
        graphs, maps = [], []
        for pixels, scale in map(self._pixels, photos):
            (found,) = self.network([pixels])
            box = (found["boxes"].float() / scale).clamp(0, 1)
            graphs.append(
                SceneGraph(found["labels"], box, found["scores"].float(), names=self.names)
            )
            # The input was padded at its right and bottom.
            rows, columns = (-(-side // self.spec.stride) for side in pixels.shape[1:])
            maps.append(self.network.backbone.last_map[..., :rows, :columns])
        return Detections(SceneGraph.collate(graphs), Stacks(maps, [[n] for n in range(len(maps))]))
