"""Settings of the relation models."""

from typing import Literal

from pydantic import Field

from graphcap.runs.config import RunConfig
from graphcap.runtime.settings import Settings


class RelationModelConfig(Settings):
    """The defaults are MotifNet's published sizes."""

    name: Literal["motifnet", "pair-classifier", "frequency"] = "motifnet"
    """MotifNet, Yao's classifier, or predicates counted by pair of labels."""
    pixels: bool = True
    """False replaces region and union features by labels and box geometry."""
    multi_label: bool = False
    """A probability for each predicate, in place of one softmax over them and "no relation"."""
    frequency_smoothing: float = Field(default=0.0, ge=0)
    """Pseudo-counts for each pair of labels. Without them, on small data the table gives away each
    training pair's own predicate, and the network learns little.
    """
    pair_width: int = Field(default=4096, ge=1)
    """Width of a pair's vector."""
    label_embedding: int = Field(default=200, ge=1)
    """Width of a label's embedding."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Outside the LSTMs."""

    # MotifNet only.
    hidden: int = Field(default=512, ge=1)
    """Width of MotifNet's LSTMs."""
    object_layers: int = Field(default=2, ge=1)
    """Of MotifNet's object context."""
    edge_layers: int = Field(default=4, ge=1)
    """Of MotifNet's edge context."""
    recurrent_dropout: float = Field(default=0.1, ge=0, lt=1)
    """In MotifNet's LSTMs."""
    union_channels: int = Field(default=512, ge=2)
    """The feature map is narrowed to this for union boxes."""
    order: Literal["leftright", "confidence", "size"] = "leftright"
    """In which MotifNet reads the objects."""
    frequency_bias: bool = True
    """Add the frequency table to the logits."""
    label_decoder: bool = True
    """Let MotifNet correct a detector's labels."""
    label_noise: float = Field(default=0.2, ge=0, le=1)
    """The share of input labels that training hides or swaps, so that the decoder cannot copy."""


class EdgeRule(Settings):
    """Which predictions become edges."""

    threshold: float = Field(default=0.5, ge=0, le=1)
    """On 1 - P(no relation), or with `multi_label` on the predicate's own probability."""
    per_pair: int = Field(default=1, ge=1)
    """The most predicates for one ordered pair."""


class PairSampling(Settings):
    per_image: int = Field(default=256, ge=1)
    """Pairs per image, pooled over the batch."""
    foreground: float = Field(default=0.25, gt=0, le=1)
    """The largest share of those that have a relation."""
    flip: bool = True
    """Mirror half of the images. "left" and "right" swap in predicates."""
    jitter: float = Field(default=0.0, ge=0)
    """Move box corners at random by about this share of the box's size."""


class RelationConfig(RunConfig):
    task: Literal["relations"] = "relations"
    model: RelationModelConfig = Field(default_factory=RelationModelConfig)
    sampling: PairSampling = Field(default_factory=PairSampling)
    edges: EdgeRule = Field(default_factory=EdgeRule)
