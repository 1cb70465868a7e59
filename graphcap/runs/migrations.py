"""Reads the config of a run of any released format as today's."""

from pathlib import Path
from typing import Any

from graphcap.presets import read_toml
from graphcap.runs.folder import CONFIG_FILE, read_manifest


def read_config(folder: Path) -> dict[str, Any]:
    manifest, values = read_manifest(folder), read_toml(folder / CONFIG_FILE)
    if manifest.format_version == 1 and manifest.task == "captioning":
        # A config that was written again since names its tokenizer, and keeps it.
        values.setdefault("text", {}).setdefault("tokenizer", "latin")
    return values
