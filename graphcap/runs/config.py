"""The settings of the training loop."""

from importlib.util import find_spec
from typing import Any, Literal

from pydantic import Field, field_validator

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Precision, Settings, split_list

Tracker = Literal["tensorboard", "wandb", "mlflow"]


class TrainConfig(Settings):
    seed: int = Field(default=0, ge=0)
    """Of the weights, the data order and dropout."""
    epochs: int = Field(default=8, ge=0)
    """The length of the schedule."""
    max_steps: int | None = Field(default=None, ge=0)
    """Stops early. The schedule still spans `epochs`, so that `--resume` can raise it."""
    batch_size: int = Field(default=64, ge=1)
    """Images per step, over all processes together."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """AdamW, or SGD with momentum 0.9."""
    learning_rate: float = Field(default=2e-3, gt=0)
    """The peak rate."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Adam leaves biases and norms out."""
    clip_norm: float = Field(default=5.0, gt=0)
    """Of the whole gradient."""
    schedule: Literal["constant", "cosine", "linear", "step", "plateau"] = "cosine"
    """Of the learning rate."""
    warmup_steps: int = Field(default=0, ge=0)
    """At most a tenth of the schedule."""
    decay: float = Field(default=0.8, gt=0, le=1)
    """The factor of the `step` and `plateau` schedules."""
    decay_every: int = Field(default=3, ge=1)
    """Epochs for `step`; validations without a new best for `plateau`."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it."""
    validate_every: int | None = Field(default=None, ge=1)
    """In steps. By default, once an epoch."""
    val_images: int = Field(default=5000, ge=0)
    """Validate on at most this many images."""
    patience: int = Field(default=5, ge=0)
    """Stop after this many validations without a new best. 0 never stops."""
    checkpoint_every: int = Field(default=500, ge=1)
    """In steps. A checkpoint also follows each validation."""
    log_to: list[Tracker] | None = Field(default=None, exclude=True)
    """Also log to these. It is not saved with the settings, but `--resume` continues the logs."""

    @field_validator("log_to", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        return split_list(names.strip("[]")) if isinstance(names, str) else names

    @field_validator("log_to")
    @classmethod
    def _installed(cls, names: list[str] | None) -> list[str] | None:
        for name in names or ():
            # Their own logs lie in folders of their names, which pass for empty packages.
            if not getattr(find_spec(name), "origin", None):
                raise GraphcapError(f"train.log_to needs {name}. Install it: pip install {name}")
        return names


class RunConfig(Settings):
    task: str
    train: TrainConfig = Field(default_factory=TrainConfig)
