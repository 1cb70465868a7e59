"""Reads the config of a run of any released format as today's."""

import math
from pathlib import Path
from typing import Any

from graphcap.encoders.registry import is_own
from graphcap.presets import read_toml
from graphcap.runs.folder import CONFIG_FILE, read_manifest


def read_config(folder: Path) -> dict[str, Any]:
    manifest, values = read_manifest(folder), read_toml(folder / CONFIG_FILE)
    if manifest.format_version == 1 and manifest.task == "captioning":
        # A config that was written again since names its tokenizer, and keeps it.
        values.setdefault("text", {}).setdefault("tokenizer", "latin")
        values.setdefault("edge_attr", False)
        values.setdefault("boxes", "all")
        values.setdefault("nodes", {}).setdefault("labels", "index")
        values["text"] = {"pieces": False, "copying": False} | values["text"]
        _type_encoder_options(values.get("encoder", {}))
    return values


def _type_encoder_options(encoder: dict[str, Any]) -> None:
    """Format 1 took any number for an option. Each becomes the value that it acted as."""
    if not is_own(encoder.get("name", "gated-gcn")):
        return
    for key in encoder.keys() & {"residual", "norm", "reverse", "concat"}:
        encoder[key] = bool(encoder[key])
    for key in encoder.keys() & {"layers", "heads", "pair_channels"}:
        encoder[key] = max(int(encoder[key]), 0)
    if "dropout" in encoder:
        encoder["dropout"] = min(float(encoder["dropout"]), math.nextafter(1, 0))
