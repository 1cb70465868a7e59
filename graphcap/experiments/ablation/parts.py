"""The plug-ins of a system, which in Python may be classes, functions or objects."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from typing import Any

from graphcap.captioning.config import CaptioningConfig
from graphcap.decoders.registry import DECODERS
from graphcap.encoders.registry import ENCODERS
from graphcap.graph.transforms import TRANSFORMS, VIEWS
from graphcap.metrics.registry import METRICS, short_name
from graphcap.metrics.table import built_in_terms
from graphcap.runtime.registry import Reference, Registry


def parts_of(config: CaptioningConfig) -> Iterator[tuple[Registry, str]]:
    """All that a config names, each with the registry that finds it."""
    yield ENCODERS, config.encoder.name
    yield DECODERS, config.decoder.name
    yield from ((VIEWS, view) for view in config.views)
    yield from ((TRANSFORMS, transform) for transform in config.transforms)
    yield from metric_parts([config.loss.reward, config.train.metric])


def metric_parts(names: Iterable[str | None]) -> Iterator[tuple[Registry, str]]:
    """Those that are plug-ins."""
    return ((METRICS, name) for name in names if name and not built_in_terms(name))


def map_parts(change: Callable[[Any], Any], value: Any) -> Any:
    """A config or one of its values, with each class, function or object in it changed."""
    if callable(value) or isinstance(value, Reference):
        return change(Reference.to(value))
    if isinstance(value, dict):
        return {key: map_parts(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_parts(change, item) for item in value)
    return value


def copied(part: Reference) -> Reference:
    twin = copy(part)
    twin.target = deepcopy(part.target)
    return twin


class Namer:
    """Gives parts their short names, and numbers those that would share one: `Net`, `Net#2`."""

    def __init__(self) -> None:
        self.targets: dict[str, dict[int, Any]] = {}

    def __call__(self, part: Reference) -> str:
        name = short_name(part)
        namesakes = self.targets.setdefault(name, {})
        namesakes[id(part.target)] = part.target
        number = list(namesakes).index(id(part.target)) + 1
        return name if number == 1 else f"{name}#{number}"
