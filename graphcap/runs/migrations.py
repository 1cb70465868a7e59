"""Reads the config of a run of any released format as today's."""

from pathlib import Path
from typing import Any

from graphcap.presets import read_toml
from graphcap.runs.folder import CONFIG_FILE, read_manifest


def read_config(folder: Path) -> dict[str, Any]:
    read_manifest(folder)
    return read_toml(folder / CONFIG_FILE)
