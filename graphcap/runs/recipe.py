"""How photos become graphs. A store records it, and a run inherits it from its store."""

from pathlib import Path

from pydantic import Field

from graphcap.runtime.settings import Settings
from graphcap.vision.config import DetectorConfig, FeatureConfig

DETECTOR_FOLDER, RELATIONS_FOLDER = "detector", "relations"


class RelationStep(Settings):
    model: str | None = None
    """A relation run, or `bundled`."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """In place of the run's own `edges.threshold`."""


class Recipe(Settings):
    detected: bool = False
    """Whether the objects came from `detector`, and not from annotations."""
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    features: FeatureConfig = Field(default_factory=lambda: FeatureConfig(kind="none"))
    relations: RelationStep = Field(default_factory=RelationStep)

    @property
    def replaces_objects(self) -> bool:
        return self.detected or self.features.kind == "grid"

    @property
    def drops_duplicates(self) -> bool:
        """Unless told, a model gets what it was trained on: annotations have no duplicates."""
        asked = self.detector.drop_duplicates
        return not self.detected if asked is None else asked

    def within(self, folder: Path) -> "Recipe":
        """This recipe, pointing at the copies of its runs that a store or run carries."""
        recipe = self.model_copy(deep=True)
        if (folder / DETECTOR_FOLDER).is_dir():
            recipe.detector.model = str(folder / DETECTOR_FOLDER)
        if (folder / RELATIONS_FOLDER).is_dir():
            recipe.relations.model = str(folder / RELATIONS_FOLDER)
        return recipe
