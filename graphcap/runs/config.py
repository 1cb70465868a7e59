"""The config of each kind of run."""

from typing import Literal

from pydantic import Field

from graphcap.decoders.config import SearchConfig
from graphcap.graph.pruning import Pruning
from graphcap.models.captioner import CaptionerConfig
from graphcap.relations.config import EdgeRule, RelationModelConfig
from graphcap.settings import Precision, Settings
from graphcap.text.tokenizer import TokenizerName
from graphcap.vision.config import FasterRCNNConfig


class TrainConfig(Settings):
    seed: int = Field(default=0, ge=0)
    epochs: int = Field(default=8, ge=0)
    max_steps: int | None = Field(default=None, ge=0)
    """Stops early. The schedule still spans `epochs`, so that `--resume` can raise it."""
    batch_size: int = Field(default=64, ge=1)
    """Images per step, over all processes together."""
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    clip_norm: float = Field(default=5.0, gt=0)
    schedule: Literal["constant", "cosine", "linear", "step", "plateau"] = "cosine"
    warmup_steps: int = Field(default=0, ge=0)
    """At most a tenth of the schedule."""
    decay: float = Field(default=0.8, gt=0, le=1)
    decay_every: int = Field(default=3, ge=1)
    """Epochs for `step`; validations without a new best for `plateau`."""
    precision: Precision = "auto"
    validate_every: int | None = Field(default=None, ge=1)
    """In steps. By default, once an epoch."""
    val_images: int = Field(default=5000, ge=0)
    patience: int = Field(default=5, ge=0)
    """Stop after this many validations without a new best. 0 never stops."""
    checkpoint_every: int = Field(default=500, ge=1)


class RunConfig(Settings):
    task: str
    train: TrainConfig = Field(default_factory=TrainConfig)


class TextConfig(Settings):
    tokenizer: TokenizerName = "unicode"
    """`latin` folds accents, so that "café" is "cafe", and suits only the Latin alphabet."""
    min_count: int = Field(default=5, ge=1)
    """Rarer words become the unknown word. Data under 1,000 captions keeps all its words."""
    commonest: int | None = Field(default=None, ge=1)
    """Keep only this many words, of an `--init` run's too. Fewer words make each step faster."""
    max_words: int = Field(default=20, ge=1)
    """Longer training captions are cut. If not given, it and `search.max_words` grow to fit
    captions of which over 5% are longer."""


class LossConfig(Settings):
    name: Literal["cross-entropy", "self-critical"] = "cross-entropy"
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    scheduled_sampling: float = Field(default=0.0, ge=0, le=1)
    """The probability of feeding the model its own word, reached linearly by the last epoch."""
    baseline: Literal["greedy", "leave-one-out"] = "leave-one-out"
    samples: int = Field(default=5, ge=1)
    temperature: float = Field(default=1.0, gt=0)
    """Under 1, self-critical samples stay nearer to the captions that search would find."""


class CaptioningConfig(CaptionerConfig, RunConfig):
    task: Literal["captioning"] = "captioning"
    text: TextConfig = Field(default_factory=TextConfig)
    loss: LossConfig = Field(default_factory=LossConfig)
    search: SearchConfig = Field(default_factory=SearchConfig)
    pruning: Pruning = Field(default_factory=Pruning)


class FusionConfig(Settings):
    """Late fusion. `train` trains each member as a run of its own, and passes all other keys on."""

    task: Literal["late-fusion"] = "late-fusion"
    members: list[str] = Field(default_factory=list)
    weights: list[float] = Field(default_factory=list)
    search: SearchConfig = Field(default_factory=SearchConfig)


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


class DetectionConfig(RunConfig):
    task: Literal["detection"] = "detection"
    model: FasterRCNNConfig = Field(default_factory=FasterRCNNConfig)
    flip: bool = True
