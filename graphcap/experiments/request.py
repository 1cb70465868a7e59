"""What the user asked `train` for, and the config that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from graphcap.data.store import Store
from graphcap.presets import Preset, find_preset, overlay, preset_values, read_toml
from graphcap.runs.plug_ins import TRAINING_KEYS, plug_ins, require_offered
from graphcap.runs.saved_config import read_whole_config
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.settings import flatten, override

_MODEL_KEYS = "model.backbone", "model.encoder", "labels.parser", "mix.concepts"


def _preset_files(preset: Preset | None, folder: Path = Path()) -> Iterator[Path]:
    """The file of a preset that has loaded, and those that it extends."""
    if preset and not isinstance(preset, dict):
        yield (file := find_preset(preset, "train", folder))
        yield from _preset_files(read_toml(file).get("extends"), file.parent)


def starting_values(preset: Preset | None, init: Path | None) -> dict[str, Any]:
    """A new run's config before overrides. With `init`, a preset is a new recipe for that model."""
    if init is None:
        return preset_values(preset or "default")
    values = read_whole_config(init)
    values.pop("mix", None)  # It needs photos, and is for the data that it was made from.
    if preset is None:
        return values
    return overlay(
        {key: values[key] for key in values.keys() - {"train", "loss"}}, preset_values(preset)
    )


@dataclass
class Request:
    store: Store
    out: Path
    preset: Preset | None
    encoder: Any
    changes: dict[str, Any]
    resume: bool
    init: Path | None
    device: torch.device
    replacing: bool = False
    """Whether `out` is only where the run trains, until it can take another's place."""

    def values(self) -> dict[str, Any]:
        """The config as asked for: the earlier run's, under the preset, under the overrides."""
        if self.resume:
            values = overlay(read_whole_config(self.out), preset_values(self.preset or {}))
        else:
            values = starting_values(self.preset, self.init)
        return overlay(values, override({}, self._changes()))

    def _changes(self) -> dict[str, Any]:
        return self.changes | ({} if self.encoder is None else {"encoder.name": self.encoder})

    def plug_ins(self) -> dict[str, Any]:
        """The code that the user has named. An earlier run's config must name no other."""
        offered = plug_ins(dict(flatten(preset_values(self.preset or {}))) | self._changes())
        if earlier := (self.out if self.resume else self.init):
            require_offered(self.values(), offered, earlier, TRAINING_KEYS)
        return offered

    def inputs(self) -> list[str | Path | None]:
        """The files and folders that a new run is made from."""
        named = dict(flatten(self.values()))
        return [
            self.store.root,
            self.init,
            *(str(named.get(key, "")) for key in _MODEL_KEYS),
            *plug_in_files(*plug_ins(named).values()),
            *_preset_files(self.preset),
        ]
