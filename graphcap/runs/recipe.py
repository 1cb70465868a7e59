"""How photos become graphs. A store records it, and a run inherits it from its store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field

from graphcap.runtime.settings import Overrides, Settings
from graphcap.vision.config import DetectorConfig, FeatureConfig

DETECTOR_FOLDER, RELATIONS_FOLDER, CONCEPTS_FOLDER = "detector", "relations", "concepts"


class RelationStep(Settings):
    model_config = ConfigDict(frozen=True)

    model: str | None = None
    """A relation run, or `bundled`."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """In place of the run's own `edges.threshold`."""


class ConceptStep(Settings):
    model_config = ConfigDict(frozen=True)

    model: str | None = None
    """A concept run, or `bundled`."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """In place of the run's own thresholds for objects, attributes and relations."""
    encoder: str | None = None
    """A folder with a copy of the run's `model.encoder`, for a machine without a network."""


class Recipe(Settings):
    model_config = ConfigDict(frozen=True)

    detected: bool = False
    """Whether the objects came from `detector`, and not from annotations."""
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    features: FeatureConfig = Field(default_factory=lambda: FeatureConfig(kind="none"))
    relations: RelationStep = Field(default_factory=RelationStep)
    concepts: ConceptStep = Field(default_factory=ConceptStep)

    @classmethod
    def recorded(cls, record: Mapping[str, Any] | None, folder: Path | None) -> Self:
        """The recipe in the manifest of the store or run in `folder`."""
        recipe = cls.resolve(record or {})
        return recipe.within(folder) if folder else recipe

    @property
    def replaces_objects(self) -> bool:
        return self.detected or self.features.kind == "grid"

    @property
    def drops_duplicates(self) -> bool:
        """Unless told, a model gets what it was trained on: annotations have no duplicates."""
        asked = self.detector.drop_duplicates
        return not self.detected if asked is None else asked

    @property
    def models(self) -> dict[str, str | None]:
        """Each step's model, by the folder in which a store or run would carry a copy of it."""
        steps = DETECTOR_FOLDER, RELATIONS_FOLDER, CONCEPTS_FOLDER
        return {step: getattr(self, step).model for step in steps}

    @property
    def carried(self) -> list[str]:
        """The steps whose runs are carried. A manifest gives their folder's name as the model."""
        return [step for step, model in self.models.items() if model == step]

    def changed(self, overrides: Overrides) -> Self:
        return self.resolve(self.model_dump(), overrides)

    def within(self, folder: Path) -> Self:
        """Pointing at the copies of its runs that the store or run in `folder` carries."""
        copies = {step: folder / step for step in self.carried}
        if not (folder / DETECTOR_FOLDER).is_dir():  # A Hugging Face folder may have that name.
            copies.pop(DETECTOR_FOLDER, None)
        return self.changed({f"{step}.model": str(copy) for step, copy in copies.items()})

    def with_detector(self, model: str | Path | None) -> Self:
        """With another detector, if one is given, and then without the earlier one's prompts."""
        if model and str(model) != self.detector.model:
            return self.changed({"detector.model": str(model), "detector.prompts": None})
        return self

    def with_relations(self, model: str | Path | None) -> Self:
        """With another relation model, if one is given."""
        return self.changed({"relations.model": str(model)}) if model else self

    def with_concepts(self, model: str | Path | None) -> Self:
        """With another concept model, if one is given, or with none for "none"."""
        chosen = None if model == "none" else str(model)
        return self.changed({"concepts.model": chosen}) if model else self

    def without_relations(self) -> Self:
        return self.model_copy(update={"relations": RelationStep()})

    def on_photos(self) -> Self:
        """As it runs where no objects are annotated."""
        return self.model_copy(update={"detected": self.features.kind != "grid"})

    def followed_by(self, later: "Recipe") -> "Recipe":
        """The `later` steps, with those of this recipe whose results they leave in place."""
        if later.replaces_objects:
            return later
        # The objects are still the earlier ones, with or without their duplicates.
        kept = {"drop_duplicates": self.detector.drop_duplicates} if self.detected else {}
        return Recipe(
            detected=self.detected,
            detector=later.detector.model_copy(update=kept),
            features=self.features if later.features.kind == "none" else later.features,
            relations=later.relations if later.relations.model else self.relations,
            concepts=later.concepts if later.concepts.model else self.concepts,
        )
