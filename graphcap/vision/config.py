"""Settings of the detectors and the feature extractor."""

from typing import Literal

from pydantic import Field

from graphcap.settings import Precision, Settings


class DetectorConfig(Settings):
    model: str = "facebook/detr-resnet-50"
    """A Hugging Face detection model, a folder that holds one, or a detector run."""
    min_score: float = Field(default=0.0, ge=0, le=1)
    max_objects: int = Field(default=36, ge=1, le=1000)
    size: int = Field(default=576, ge=32)
    """The short side, for Hugging Face models that take any size. A run has its own."""
    precision: Precision = "auto"


class BackboneConfig(Settings):
    backbone: str = "timm/resnet50.a1_in1k"
    """`timm/NAME`, `torchvision/NAME` (a VGG or a ResNet), or a folder with a timm model."""
    stride: Literal[16, 32] = 32
    pretrained: bool = True


class FeatureConfig(BackboneConfig):
    """With `backbone = "detector"`, features come from the detector's own pass."""

    kind: Literal["regions", "grid", "none"] = "regions"
    size: int = Field(default=448, ge=32)
    """Photos are resized to this square."""
    union: bool = False
    """Also keep each photo's feature map, from which relation models pool union boxes."""
    precision: Precision = "auto"

    def extractor(self, detector: DetectorConfig) -> str:
        """A name that differs wherever the features would."""
        if self.backbone == "detector":
            return f"{self.kind} from the detector {detector.model} at {detector.size} px"
        weights = "" if self.pretrained else " (random weights)"
        return f"{self.kind} from {self.backbone}{weights} at {self.size} px, stride {self.stride}"


class FasterRCNNConfig(BackboneConfig):
    stride: Literal[16, 32] = 16
    size: int = Field(default=592, ge=32)
    """The long side."""
    anchors: list[int] = Field(default_factory=lambda: [32, 64, 128, 256, 512], min_length=1)
    channels: int = Field(default=512, ge=1)
    """A wider feature map is projected down to this."""
    hidden: int = Field(default=4096, ge=1)
    proposals: int = Field(default=1000, ge=1)
    sampled_regions: int = Field(default=256, ge=1)
    nms: float = Field(default=0.3, gt=0, le=1)
    freeze_backbone: bool = False
