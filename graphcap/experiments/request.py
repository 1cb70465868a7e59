"""What the user asked `train` for, and the config that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from graphcap.data.store import Store
from graphcap.encoders.sources import plug_in_files
from graphcap.presets import find_preset, load_preset, overlay, read_toml
from graphcap.runs.saved_config import read_whole_config
from graphcap.runtime.settings import flatten, override

Preset = str | Path | dict[str, Any]
"""A preset's name, a TOML file, or its contents."""


def _preset_values(preset: Preset) -> dict[str, Any]:
    return preset if isinstance(preset, dict) else load_preset(preset)


def _preset_files(preset: Preset | None, folder: Path = Path()) -> Iterator[Path]:
    """The file of a preset that has loaded, and those that it extends."""
    if preset and not isinstance(preset, dict):
        yield (file := find_preset(preset, "train", folder))
        yield from _preset_files(read_toml(file).get("extends"), file.parent)


def starting_values(preset: Preset | None, init: Path | None) -> dict[str, Any]:
    """A new run's config before overrides. With `init`, a preset is a new recipe for that model."""
    if init is None:
        return _preset_values(preset or "default")
    values = read_whole_config(init)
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
    replacing: bool = False
    """Whether `out` is only where the run trains, until it can take another's place."""

    def values(self) -> dict[str, Any]:
        """The config as asked for: the earlier run's, under the preset, under the overrides."""
        if self.resume:
            values = overlay(read_whole_config(self.out), _preset_values(self.preset or {}))
        else:
            values = starting_values(self.preset, self.init)
        named = {"encoder.name": self.encoder} if self.encoder else {}
        return overlay(values, override({}, self.changes | named))

    def inputs(self) -> list[str | Path | None]:
        """The files and folders that a new run is made from."""
        named = dict(flatten(self.values()))
        return [
            self.store.root,
            self.init,
            str(named.get("model.backbone", "")),
            *plug_in_files(str(named.get("encoder.name", ""))),
            *_preset_files(self.preset),
        ]
