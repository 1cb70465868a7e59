"""Finds an encoder by name, file, module or entry point."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ConfigDict, ValidationError

from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.settings import Settings

if TYPE_CHECKING:
    from torch import nn

Factory = Callable[..., "nn.Module"]
F = TypeVar("F", bound=Factory)

_BUILT_IN = {
    "none": ("identity:Identity", "The nodes' embeddings, unchanged"),
    "gat": ("gat:GAT", "Graph attention over undirected edges (Mozes et al.)"),
    "gated-gcn": ("gated_gcn:GatedGCN", "Directed, labelled and gated convolution (Yao et al.)"),
    "graph-transformer": (
        "graph_transformer:GraphTransformer",
        "Attention over all pairs, with edge labels and relative geometry",
    ),
}
_registered: dict[str, Factory] = {}


class EncoderConfig(Settings):
    """Every key but `name` is passed to the encoder."""

    model_config = ConfigDict(extra="allow")

    name: str = "gated-gcn"


def register_encoder(name: str) -> Callable[[F], F]:
    """A class decorator that makes an encoder known by `name` in this process."""

    def register(factory: F) -> F:
        if name in list_encoders():
            raise GraphcapError(f"There is already an encoder named '{name}'.")
        _registered[name] = factory
        return factory

    return register


def list_encoders() -> list[str]:
    return [*_BUILT_IN, *_registered, *entry_points(group="graphcap.encoders").names]


def encoder_summaries() -> list[tuple[str, str]]:
    return [
        (name, _BUILT_IN[name][1] if name in _BUILT_IN else "A plug-in") for name in list_encoders()
    ]


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN or name.startswith("pyg:")


def option_names(name: str) -> set[str] | None:
    """The options that an encoder takes, or None if it takes any."""
    parameters = inspect.signature(find_encoder(name)).parameters
    names = set(parameters)
    if name.startswith("pyg:"):
        from graphcap.encoders.pyg import find_layer

        return names | set(inspect.signature(find_layer(name.removeprefix("pyg:"))).parameters)
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else names


def names_code(name: str) -> bool:
    """Whether `name` points at a file or module, which only the user may ask to import."""
    return ":" in name and not name.startswith("pyg:")


def find_encoder(name: str) -> Factory:
    if name in _BUILT_IN:
        name = f"graphcap.encoders.{_BUILT_IN[name][0]}"
    place, colon, attribute = name.rpartition(":")
    if place == "pyg":
        from graphcap.encoders.pyg import PyGEncoder, find_layer

        return partial(PyGEncoder, find_layer(attribute))
    if colon:
        module = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
        if not hasattr(module, attribute):
            classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
            raise unknown_name(f"class in {place}:", attribute, classes)
        return getattr(module, attribute)
    if name in _registered:
        return _registered[name]
    for point in entry_points(group="graphcap.encoders", name=name):
        return point.load()
    if name.endswith(".py"):
        raise GraphcapError(f"Name the class too: --encoder {name}:MyEncoder.")
    raise unknown_name("encoder", name, list_encoders())


def build_encoder(
    config: EncoderConfig, channels: int, num_edge_types: int, factory: Factory | None = None
) -> "nn.Module":
    factory = factory or find_encoder(config.name)
    options: dict[str, Any] = config.model_extra or {}
    signature = inspect.signature(factory)
    try:
        signature.bind(channels, num_edge_types, **options)
    except TypeError as error:
        known = [f"encoder.{key}" for key in list(signature.parameters)[2:]]
        for key in options.keys() - signature.parameters.keys():
            raise unknown_name(f"option of {config.name}:", f"encoder.{key}", known) from None
        raise GraphcapError(
            f"Encoder {config.name} must take (channels, num_edge_types, **options): {error}."
        ) from None
    for key, value in options.items():
        default = getattr(signature.parameters.get(key), "default", None)
        if isinstance(default, int | float) and not isinstance(value, int | float):
            raise GraphcapError(f"Config key 'encoder.{key}' = {value!r}: give one like {default}.")
    try:
        return factory(channels, num_edge_types, **options)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, ("encoder", *problem["loc"])))
        raise GraphcapError(
            f"Config key '{key}' = {problem['input']!r}: {problem['msg']}."
        ) from None


def _import_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise GraphcapError(
            f"Cannot import {name}: {error}. Install it, or give its file as file.py:Class."
        ) from None


def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"graphcap_plugin_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise GraphcapError(f"{path}: no such encoder file. Check the path.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For the file's imports of its neighbours.
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
