"""A run may name code from outside graphcap, which is imported only if the user names it too."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import CODE_FOLDER
from graphcap.runtime.registry import Reference, names_code, split_options
from graphcap.runtime.settings import as_list, flatten

MODEL_KEYS = ("encoder.name", "decoder.name", "view", "second_view", "transforms")
TRAINING_KEYS = (*MODEL_KEYS, "loss.reward", "train.metric")


def part_names(value: Any) -> list[str]:
    """The parts that a config value names."""
    return list(map(Reference.to, as_list(value)))


def plug_ins(values: Mapping[str, Any], keys: Iterable[str] = TRAINING_KEYS) -> dict[str, Any]:
    """Those of these settings that name such code."""
    flat = dict(flatten(values))
    return {k: flat[k] for k in keys if flat.get(k) and any(map(names_code, part_names(flat[k])))}


def require_offered(
    values: Mapping[str, Any], offered: Iterable[str], run: Path, keys: Iterable[str] = MODEL_KEYS
) -> None:
    """Refuses settings from `run` that name code, unless the user has `offered` those keys."""
    missing = {k: v for k, v in plug_ins(values, keys).items() if k not in set(offered)}
    home = run.parents[1] if run.parent.name == "members" else run
    if flags := [flag(key, at_copies(value, home, home)) for key, value in missing.items()]:
        raise GraphcapError(
            f"{run} was trained with code from outside graphcap, and loading a run never imports "
            f"code by itself. If you trust it, add: {' '.join(flags)}"
        )


def copy_of(name: str) -> Path:
    """Where an exported run keeps the file of the plug-in `file.py:Name` or `module:Name`."""
    place, _, attribute = split_options(name)[0].rpartition(":")
    file = PureWindowsPath(place).name if place.endswith(".py") else f"{place}.py"
    return Path(CODE_FOLDER, re.sub(r"\W", "_", attribute), re.sub(r"[/\\]", "_", file))


def at_copies(value: Any, run: Path, shown_as: Path) -> Any:
    """A setting with the run's own copies of its plug-ins, where it has them."""

    def moved(name: str) -> str:
        if not (names_code(name) and (run / copy_of(name)).is_file()):
            return name
        place = split_options(name)[0].rpartition(":")[0]
        return (shown_as / copy_of(name)).as_posix() + name.removeprefix(place)

    return moved(value) if isinstance(value, str) else list(map(moved, value))


def flag(key: str, value: Any) -> str:
    if key == "encoder.name":
        return f"--encoder {shlex.quote(value)}"
    text = value if isinstance(value, str) else f"[{','.join(value)}]"
    return f"--set {shlex.quote(f'{key}={text}')}"
