"""What the user asked `train` for, and the config that follows from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from graphcap.data.store import Store
from graphcap.presets import load_preset, overlay
from graphcap.runs.migrations import read_config
from graphcap.settings import override

Preset = str | Path | dict[str, Any]
"""A preset's name, a TOML file, or its contents."""


def _preset_values(preset: Preset) -> dict[str, Any]:
    return preset if isinstance(preset, dict) else load_preset(preset)


def starting_values(preset: Preset | None, init: Path | None) -> dict[str, Any]:
    """A new run's config before overrides. With `init`, a preset is a new recipe for that model."""
    if init is None:
        return _preset_values(preset or "default")
    values = read_config(init)
    if preset is None:
        return values
    return overlay(
        {key: values[key] for key in values.keys() - {"train", "loss"}}, _preset_values(preset)
    )


@dataclass
class Request:
    store: Store
    out: Path
    preset: Preset | None
    encoder: str | None
    changes: dict[str, Any]
    resume: bool
    init: Path | None
    device: torch.device

    def values(self) -> dict[str, Any]:
        """The config as asked for: the earlier run's, under the preset, under the overrides."""
        if self.resume:
            values = overlay(read_config(self.out), _preset_values(self.preset or {}))
        else:
            values = starting_values(self.preset, self.init)
        named = {"encoder.name": self.encoder} if self.encoder else {}
        return overlay(values, override({}, self.changes | named))
