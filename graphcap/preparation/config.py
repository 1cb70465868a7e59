"""The settings of `prepare`."""

from typing import Literal

from pydantic import Field

from graphcap.data.cleaning import LabelCut
from graphcap.data.splits import SplitConfig
from graphcap.formats.records import BoxFrame
from graphcap.runs.recipe import ConceptStep, RelationStep
from graphcap.runtime.settings import Settings
from graphcap.vision.config import DetectorConfig, FeatureConfig


class ParseStep(Settings):
    graphs: Literal["each", "merged"] | None = None
    """Make graphs from the captions: one for each caption, or one for each image."""
    model: str = "bundled"
    """The parser's run."""
    keep_given: bool | None = None
    """Keep the boxes that no caption names, and the files' relations and attributes. By default a
    `merged` graph keeps them, and the graph of `each` caption holds only what that says.
    """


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
    concepts: ConceptStep = Field(default_factory=ConceptStep)
    parse: ParseStep = Field(default_factory=ParseStep)
    features_name: str = "bottom-up"
    """What made the features that come from files. A run accepts only features of its own name."""

    @property
    def cuts(self) -> tuple[LabelCut, LabelCut, LabelCut]:
        return self.objects, self.predicates, self.attributes

    @property
    def files(self) -> list[str | None]:
        """The settings that may name a file or a folder."""
        steps = self.detector, self.relations, self.concepts, self.parse
        models = *(step.model for step in steps), self.features.backbone
        return [*models, *(name for cut in self.cuts for name in (cut.aliases, cut.list))]
