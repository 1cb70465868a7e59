"""The settings of `prepare`."""

from typing import Literal

from pydantic import Field

from graphcap.data.cleaning import LabelCut
from graphcap.data.splits import SplitConfig
from graphcap.formats.records import BoxFrame
from graphcap.runs.recipe import RelationStep
from graphcap.runtime.settings import Settings
from graphcap.vision.config import DetectorConfig, FeatureConfig


class PrepareConfig(Settings):
    keep: Literal["joined", "all", "relations", "photos"] = "joined"
    """`joined`: images that have graphs and captions, where both are given. `all`: those without
    captions too. `relations` and `photos`: the joined ones that have those.
    """
    objects: LabelCut = Field(default_factory=LabelCut)
    predicates: LabelCut = Field(default_factory=LabelCut)
    attributes: LabelCut = Field(default_factory=LabelCut)
    splits: SplitConfig = Field(default_factory=SplitConfig)
    boxes: Literal["gold", "detected"] | None = None
    """With photos. By default the graph files' boxes, and the detector's where there are none."""
    box_frame: BoxFrame = "auto"
    """Whether boxes on photos with an EXIF orientation were drawn on the `upright` photo or on its
    `stored` pixels. `auto` goes by the recorded sizes, and refuses where they do not tell.
    """
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    features: FeatureConfig = Field(default_factory=FeatureConfig)
    relations: RelationStep = Field(default_factory=RelationStep)
    features_name: str = "bottom-up"
    """What made the features that come from files. A run accepts only features of its own name."""
