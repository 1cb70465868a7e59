"""The settings of the training loop."""

from typing import Literal

from pydantic import Field

from graphcap.runtime.settings import Precision, Settings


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
