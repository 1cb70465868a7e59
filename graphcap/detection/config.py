"""The config of a detector."""

from typing import Literal

from pydantic import Field

from graphcap.runs.config import RunConfig
from graphcap.vision.config import BackboneConfig


class FasterRCNNConfig(BackboneConfig):
    section, usual_stride, pads = "model", 16, True

    size: int = Field(default=592, ge=32)
    """The long side."""
    stage: int | None = Field(default=None, ge=0)
    """timm's index of the feature map, which training records."""
    anchors: list[int] = Field(default_factory=lambda: [32, 64, 128, 256, 512], min_length=1)
    """Their sizes in pixels."""
    channels: int = Field(default=512, ge=1)
    """A wider feature map is projected down to this."""
    hidden: int = Field(default=4096, ge=1)
    """Width of the head."""
    proposals: int = Field(default=1000, ge=1)
    """Kept per photo."""
    sampled_regions: int = Field(default=256, ge=1)
    """Trained on per photo."""
    nms: float = Field(default=0.3, gt=0, le=1)
    """IoU threshold, per class."""
    freeze_backbone: bool = False
    """Train only the heads."""


class DetectionConfig(RunConfig):
    task: Literal["detection"] = "detection"
    model: FasterRCNNConfig = Field(default_factory=FasterRCNNConfig)
    flip: bool = True
    """Mirror half of the photos."""
