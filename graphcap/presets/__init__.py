"""TOML presets: for `train` in this folder, and for `prepare` in `prepare/`."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.settings import override

Command = Literal["train", "prepare"]

Preset = str | Path | dict[str, Any]
"""A preset's name, a TOML file, or its contents."""


def preset_files(command: Command) -> dict[str, Path]:
    folder = Path(__file__).parent / ("prepare" if command == "prepare" else "")
    return {file.stem: file for file in sorted(folder.glob("*.toml"), key=lambda file: file.stem)}


def find_preset(name: str | Path, command: Command, folder: Path = Path()) -> Path:
    if str(name).lower().endswith(".toml"):
        return folder / name
    if (file := preset_files(command).get(str(name))) is None:
        raise unknown_name(f"{command} preset", str(name), preset_files(command))
    return file


def load_preset(name: str | Path, command: Command = "train") -> dict[str, Any]:
    """A preset by name, or a TOML file. Its key `extends` names another that it changes."""
    file = find_preset(name, command)
    layers = {file.resolve(): (values := read_toml(file))}
    while parent := values.pop("extends", None):
        file = find_preset(parent, command, file.parent)
        if file.resolve() in layers:
            raise GraphcapError(f"{file} extends itself. Remove one `extends`.")
        layers[file.resolve()] = values = read_toml(file)
    result: dict[str, Any] = {}
    for layer in reversed(layers.values()):
        result = overlay(result, layer)
    return result


def preset_values(preset: Preset) -> dict[str, Any]:
    return preset if isinstance(preset, dict) else load_preset(preset)


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes`. Another encoder does not inherit the first one's options."""
    old, new = base.get("encoder"), changes.get("encoder")
    if (
        isinstance(old, dict)
        and isinstance(new, dict)
        and old.get("name") != (old | new).get("name")
    ):
        base = base | {"encoder": {}}
    return override(base, changes)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise GraphcapError(f"{file}: no such file. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise GraphcapError(f"{file} is not valid TOML in UTF-8: {error}. Correct it.") from None
