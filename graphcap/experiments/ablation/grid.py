"""The systems that an ablation compares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import product
from typing import Any, get_args

from graphcap.captioning.config import CaptioningConfig
from graphcap.encoders.registry import option_names
from graphcap.graph.controls import Control
from graphcap.presets import overlay
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.registry import split_options
from graphcap.runtime.settings import override, parse_overrides, split_list

Variations = Mapping[str, Sequence[Any]] | Sequence[str]
"""Config keys with the values to try, or `KEY=A,B` strings as `--vary` takes them."""


@dataclass
class System:
    """A row of the table. `intact` names the system of which this one is a control."""

    name: str
    values: dict[str, Any]
    intact: str | None = None

    @property
    def folder(self) -> str:
        readable = re.sub(r"[^a-z0-9]+", "-", self.name.lower()).strip("-")[-60:]
        return f"{readable}-{blake2b(self.name.encode(), digest_size=3).hexdigest()}"

    @property
    def encoder(self) -> str:
        return str(CaptioningConfig.resolve(self.values).encoder.name)


def parse_variations(variations: Variations) -> dict[str, Sequence[Any]]:
    if isinstance(variations, Mapping):
        return dict(variations)
    parsed: dict[str, Sequence[Any]] = {}
    for text in variations:
        key, _, values = text.partition("=")
        parsed[key] = [parse_overrides([f"x={value}"])["x"] for value in split_list(values)]
        if not parsed[key]:
            raise GraphcapError(f"--vary {text} has no values. Write --vary KEY=A,B.")
    return parsed


def make_systems(
    base: dict[str, Any],
    changes: dict[str, Any],
    encoders: Sequence[str],
    variations: Variations,
    controls: Sequence[str],
) -> list[System]:
    """Encoders times variations, each followed by its controls.

    An `encoder.KEY` among the changes or variations goes to the encoders that take it.
    """
    for control in set(controls) - set(get_args(Control)):
        raise unknown_name("control", control, get_args(Control))
    varied, systems = parse_variations(variations), {}
    default = changes.get("encoder.name") or CaptioningConfig.resolve(base).encoder.name
    unused = {key for key in (*changes, *varied) if key.startswith("encoder.")} - {"encoder.name"}
    for text, chosen in product(encoders or [default], product(*varied.values())):
        encoder, options = split_options(text)
        point = dict(zip(varied, chosen, strict=True))
        own = _taken_by(encoder, changes | point)
        unused -= own.keys()
        own |= {"encoder.name": encoder} | {f"encoder.{key}": options[key] for key in options}
        name = " ".join([text, *(f"{key}={point[key]}" for key in point if key in own)])
        system = systems[name] = System(name, overlay(base, override({}, own)))
        config = CaptioningConfig.resolve(system.values)
        # Without an encoder, edges reach the decoder only as nodes.
        if encoder != "none" or "edge-as-node" in (config.view, config.second_view):
            for control in controls:
                values = system.values | {"control": control}
                label = f"{name} ({control})"
                systems[label] = replace(system, name=label, values=values, intact=name)
    if unused:
        raise GraphcapError(f"None of these encoders takes '{min(unused)}'. Check its spelling.")
    return list(systems.values())


def _taken_by(encoder: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, less the options that this encoder does not take."""
    try:
        options = option_names(encoder)
    except GraphcapError:
        raise
    except Exception:  # A plug-in that fails on import fails its own cells, with the reason.
        options = None
    return {
        key: value
        for key, value in settings.items()
        if options is None or not key.startswith("encoder.") or key.split(".")[1] in options
    }
