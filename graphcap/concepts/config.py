"""The config of a concept model."""

from typing import Literal, Self

from pydantic import Field

from graphcap.runs.config import RunConfig
from graphcap.runtime.settings import Precision, Settings

FACTS = "object", "attribute", "relation"


class ConceptModelConfig(Settings):
    encoder: str = "google/siglip-base-patch16-224"
    """A SigLIP on Hugging Face, or its folder. It stays frozen, and is no part of the run."""
    channels: int = Field(default=256, ge=1)
    """The width of a node."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the photo's vectors and on the nodes."""
    precision: Precision = "auto"
    """Of the encoder. `auto` is bf16 where the hardware has it."""


class LabelConfig(Settings):
    parser: str = "bundled"
    """The parsing run that reads the captions."""
    objects: int = Field(default=2000, ge=1)
    """The commonest names are learned, and the labels of all boxes."""
    attributes: int = Field(default=300, ge=0)
    """Likewise."""
    predicates: int = Field(default=150, ge=0)
    """Likewise."""
    min_count: int = Field(default=3, ge=1)
    """A label that fewer captions say is not learned."""


class Thresholds(Settings):
    """The least confidence of what a graph holds. A fact's is multiplied by its objects'."""

    object: float = Field(default=0.3, ge=0, le=1)
    """For boxes, and for things without one."""
    name: float = Field(default=0.35, ge=0, le=1)
    """With no name this likely, an object keeps its kind's: a person, and not a man."""
    attribute: float = Field(default=0.4, ge=0, le=1)
    """For attributes."""
    relation: float = Field(default=0.3, ge=0, le=1)
    """For relations. A pair of objects has at most one."""

    def times(self, factor: float) -> Self:
        return self.model_copy(update={kind: factor * getattr(self, kind) for kind in FACTS})


class ConceptConfig(RunConfig):
    task: Literal["concepts"] = "concepts"
    model: ConceptModelConfig = Field(default_factory=ConceptModelConfig)
    labels: LabelConfig = Field(default_factory=LabelConfig)
    thresholds: Thresholds = Field(default_factory=Thresholds)
    imagine: bool = True
    """Learn from images without a photo too, on vectors that are simulated from their captions."""
    photo_repeats: int = Field(default=2, ge=1)
    """Among such images, how often each real photo comes in an epoch."""
