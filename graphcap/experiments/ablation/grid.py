"""The systems that an ablation compares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import product
from typing import Any, get_args

from graphcap.captioning.config import CaptioningConfig
from graphcap.encoders.registry import option_names
from graphcap.experiments.ablation.parts import Namer, copied, map_parts, parts_of
from graphcap.graph.controls import Control
from graphcap.graph.transforms import VIEWS
from graphcap.presets import overlay
from graphcap.runs.sources import state_digest
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.registry import split_options
from graphcap.runtime.settings import override, parse_overrides, split_list

Variations = Mapping[str, Sequence[Any]] | Sequence[str]
"""Config keys with the values to try, or `KEY=A,B` strings as `--vary` takes them."""


@dataclass
class System:
    """A row of the table. `intact` names the system of which this one is a control."""

    name: str
    given: dict[str, Any]
    state: str
    """The digest of its parts that live in this process."""
    intact: str | None = None

    @property
    def values(self) -> dict[str, Any]:
        """Its config, with fresh copies of the user's objects, since training changes them."""
        return dict(map_parts(copied, self.given))

    @property
    def folder(self) -> str:
        readable = re.sub(r"[^a-z0-9]+", "-", self.name.lower()).strip("-")[-60:]
        return f"{readable}-{blake2b(self.name.encode(), digest_size=3).hexdigest()}"

    @property
    def encoder(self) -> str:
        return str(CaptioningConfig.resolve(self.given).encoder.name)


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
    encoders: Sequence[Any],
    variations: Variations,
    controls: Sequence[str],
) -> list[System]:
    """Encoders times variations, each followed by its controls.

    An `encoder.KEY` among the changes or variations goes to the encoders that take it.
    """
    for control in set(controls) - set(get_args(Control)):
        raise unknown_name("control", control, get_args(Control))
    varied, systems, namer = parse_variations(variations), {}, Namer()
    encoders = [*encoders, *varied.pop("encoder.name", ())]
    default = changes.get("encoder.name", CaptioningConfig.resolve(base).encoder.name)
    unused = {key for key in (*changes, *varied) if key.startswith("encoder.")} - {"encoder.name"}
    for given, chosen in product(encoders or [default], product(*varied.values())):
        encoder, options = split_options(given) if isinstance(given, str) else (given, {})
        point = dict(zip(varied, chosen, strict=True))
        own = _taken_by(encoder, changes | point)
        unused -= own.keys()
        own |= {"encoder.name": encoder} | {f"encoder.{key}": options[key] for key in options}
        labels = [f"{key}={map_parts(namer, point[key])}" for key in point if key in own]
        name = " ".join([str(map_parts(namer, given)), *labels])
        # As references, parts keep their names in a worker, where `__main__` has another.
        values = map_parts(lambda part: part, overlay(base, override({}, own)))
        config = CaptioningConfig.resolve(values)
        system = systems[name] = System(name, values, _checked_state(config))
        for control in controls if _reads_edges(config) else ():
            label, damaged = f"{name} ({control})", values | {"control": control}
            systems[label] = replace(system, name=label, given=damaged, intact=name)
    if unused:
        raise GraphcapError(f"None of these encoders takes '{min(unused)}'. Check its spelling.")
    return list(systems.values())


def _reads_edges(config: CaptioningConfig) -> bool:
    """Without an encoder, edges reach the decoder only through a view or a transform."""
    views = [view == "edge-as-node" or not VIEWS.is_built_in(view) for view in config.views]
    return config.encoder.name != "none" or bool(config.transforms) or any(views)


@contextmanager
def _only_mistakes() -> Iterator[None]:
    """A plug-in that fails on import fails its own cells, with the reason, and not the study."""
    try:
        yield
    except GraphcapError:
        raise
    except Exception:
        return


def _checked_state(config: CaptioningConfig) -> str:
    """Refuses a misspelt part before any cell trains."""
    parts = []
    for registry, name in parts_of(config):
        with _only_mistakes():
            registry.find(name)
            parts.append((registry, name))
    return "".join(state_digest(*part) for part in parts)


def _taken_by(encoder: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, less the options that this encoder does not take."""
    options = None
    with _only_mistakes():
        options = option_names(encoder)
    return {
        key: value
        for key, value in settings.items()
        if options is None or not key.startswith("encoder.") or key.split(".")[1] in options
    }
