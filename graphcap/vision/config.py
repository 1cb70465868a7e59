"""Settings of the detectors and the feature extractor."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from graphcap.graph.labels import clean_name, distinct
from graphcap.runtime.settings import Precision, Settings, split_list

USUAL_SIZE = 448
SURE = 0.7
"""A concept model takes no detection under this confidence for what a caption names."""


def _words(value: Any) -> Any:
    """A shell strips the quotes from `[kite, red balloon]`, and a flag has no brackets."""
    words = split_list(value.strip("[]")) if isinstance(value, str) else value
    is_text = isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)
    return distinct(filter(None, map(clean_name, words))) if is_text else words


Prompts = Annotated[
    tuple[str, ...], BeforeValidator(_words), Field(min_length=1, max_length=10_000)
]


class DetectorConfig(Settings):
    model_config = ConfigDict(frozen=True)

    model: str = "facebook/detr-resnet-50"
    """A Hugging Face detection model, a folder that holds one, or a detector run."""
    prompts: Prompts | None = None
    """What an open-vocabulary detector looks for. By default, the labels of the run."""
    min_score: float = Field(default=0.0, ge=0, le=1)
    """Less confident objects are dropped."""
    max_objects: int = Field(default=36, ge=1, le=1000)
    """The most confident are kept."""
    drop_duplicates: bool | None = None
    """Keep one detection of each object. By default yes, except in `prepare` without a
    `min_score`. A model that was trained on detected objects gets them as its store did.
    """
    size: int = Field(default=576, ge=32)
    """The short side, for Hugging Face models that take any size. A run has its own."""
    precision: Precision = "auto"
    """As `train.precision`."""


class BackboneConfig(Settings):
    section: ClassVar[str] = "features"
    usual_stride: ClassVar[int] = 32
    pads: ClassVar[bool] = False
    """Whether photos are padded to fit a backbone, so that any `size` will do."""

    backbone: str = "timm/resnet50.a1_in1k"
    """`timm/NAME`, `torchvision/NAME` (a VGG or a ResNet), a Hugging Face model, or a folder."""
    stride: int | None = Field(default=None, ge=1)
    """Of the feature map. By default, the backbone's that is nearest to the usual one."""
    size: int | None = Field(default=None, ge=32)
    """Photos are resized to this square. By default the backbone's own if it has one, or 448."""
    pretrained: bool = True
    """False starts from random weights."""


class FeatureConfig(BackboneConfig):
    """With `backbone = "detector"`, features come from the detector's own pass."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["regions", "grid", "none"] = "regions"
    """A vector for each box, a grid of them in place of the objects, or neither."""
    union: bool = False
    """Also keep each photo's feature map, from which relation models pool union boxes."""
    precision: Precision = "auto"
    """As `train.precision`."""
