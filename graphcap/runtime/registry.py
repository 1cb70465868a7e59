"""Finds the part that a user names, for every stage."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import PlainValidator, ValidationError

from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.importing import import_file
from graphcap.runtime.settings import parse_overrides, split_list


class Reference(str):
    """A class, function or object given in Python, as the `module:Name` that a config saves."""

    target: Any

    @classmethod
    def to(cls, part: Any) -> str:
        if isinstance(part, str):
            return part
        if not callable(part):
            raise ValueError("give a name, file.py:Name, a class or an object that can be called")
        named = part if hasattr(part, "__qualname__") else type(part)
        reference = cls(f"{named.__module__}:{named.__qualname__}")
        reference.target = part
        return reference

    def __deepcopy__(self, memo: object) -> "Reference":
        return self


PartName = Annotated[Any, PlainValidator(Reference.to)]
"""A config value that names a part. In Python it may be the part itself."""


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """`gat[heads=4,layers=1]` as its name and its options."""
    match = re.fullmatch(r"(.*?)\[([^]=]*=.*|)\]", name)
    return (match[1], parse_overrides(split_list(match[2]))) if match else (name, {})


def names_code(name: str) -> bool:
    """Whether `name` points at a file or a module, which only the user may ask to import."""
    name = split_options(name)[0]
    return ":" in name and not name.startswith(("pyg:", "hf:"))


class Registry:
    """The parts of one kind.

    A part is named as one that is built in or registered, as an entry point of the group
    `graphcap.KINDs`, as `file.py:Name` or as `module:Name`. Options may follow in brackets.

    Args:
        kind: Such as "encoder".
        built_in: The `module:Name` of each, imported on first use, and a line on what it is.
        libraries: For a prefix such as `pyg`, the `module:function` that finds what follows it.
    """

    def __init__(
        self,
        kind: str,
        built_in: Mapping[str, tuple[str, str]],
        libraries: Mapping[str, str] | None = None,
    ) -> None:
        self.kind, self.built_in, self.libraries = kind, built_in, libraries or {}
        self._registered: dict[str, Any] = {}

    def register[T](self, name: str) -> Callable[[T], T]:
        """A decorator that makes a part known by `name` in this process."""

        def register(part: T) -> T:
            if name in self.summaries():
                raise GraphcapError(f"The {self.kind} name '{name}' is already taken.")
            self._registered[name] = part
            return part

        return register

    def summaries(self) -> dict[str, str]:
        plug_ins = [*self._registered, *entry_points(group=f"graphcap.{self.kind}s").names]
        own = {name: summary for name, (_, summary) in self.built_in.items()}
        return own | dict.fromkeys(plug_ins, "A plug-in")

    def is_built_in(self, name: str) -> bool:
        return split_options(name)[0] in self.built_in

    def find(self, name: Any) -> Any:
        if isinstance(name := Reference.to(name), Reference):
            return name.target
        name = split_options(name)[0]
        prefix, _, rest = name.partition(":")
        if name in self.built_in:
            return _import(self.built_in[name][0])
        if rest and prefix in self.libraries:
            return _import(self.libraries[prefix])(rest)
        if name.endswith(".py"):
            raise GraphcapError(f"Name what to take from that file too: {name}:Name.")
        if names_code(name):
            return _import(name)
        if name in self._registered:
            return self._registered[name]
        for point in entry_points(group=f"graphcap.{self.kind}s", name=name):
            return point.load()
        raise unknown_name(self.kind, name, self.summaries())

    def option_names(self, name: Any) -> set[str] | None:
        """The keywords that a part is built with, or None if it takes any."""
        if _is_instance(part := self.find(name)):
            return set()
        parameters = inspect.signature(part).parameters
        return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else {*parameters}

    def build(self, name: Any, /, *arguments: Any, **options: Any) -> Any:
        """Calls a class or factory with these arguments. An object is taken as it is."""
        part, name = self.find(name), Reference.to(name)
        options |= split_options(name)[1]
        if _is_instance(part):
            if options:
                raise GraphcapError(f"The {self.kind} {name} is built already. Drop its options.")
            return part
        self._check_call(name, inspect.signature(part), arguments, options)
        try:
            return part(*arguments, **options)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, (self.kind, *problem["loc"])))
            message = f"Config key '{key}' = {problem['input']!r}: {problem['msg']}."
            raise GraphcapError(message) from None

    def function(self, name: Any) -> Any:
        """For parts that are called on data: a function with its options bound, or an object."""
        # Since Python 3.14 a partial passes for a routine.
        if isinstance(part := self.find(name), partial) or not inspect.isroutine(part):
            return self.build(name)
        options = split_options(Reference.to(name))[1]
        return update_wrapper(partial(part, **options), part) if options else part

    def _check_call(
        self, name: str, signature: inspect.Signature, arguments: tuple, options: dict[str, Any]
    ) -> None:
        try:
            signature.bind(*arguments, **options)
        except TypeError as error:
            known = [f"{self.kind}.{key}" for key in list(signature.parameters)[len(arguments) :]]
            for key in options.keys() - signature.parameters.keys():
                raise unknown_name(f"option of {name}:", f"{self.kind}.{key}", known) from None
            raise GraphcapError(
                f"The {self.kind} {name} cannot be built from {len(arguments)} arguments and its "
                f"options: {error}. See docs/extending.md."
            ) from None
        for key, value in options.items():
            parameter = signature.parameters.get(key)
            if parameter and _is_numeric(parameter) and not isinstance(value, int | float | None):
                problem = f"Config key '{self.kind}.{key}' = {value!r}"
                raise GraphcapError(f"{problem}: give one like {parameter.default}.")


def _is_numeric(parameter: inspect.Parameter) -> bool:
    """By its default, unless its annotation allows words too."""
    return isinstance(parameter.default, int | float) and not _has_words(parameter.annotation)


def _has_words(annotation: Any) -> bool:
    parts = get_args(annotation)
    return any(part is str or type(part) is str or _has_words(part) for part in parts)


def _is_instance(part: Any) -> bool:
    """Whether it is ready to use, and not a class, a function or a `partial` that makes one."""
    return not (inspect.isclass(part) or inspect.isroutine(part) or isinstance(part, partial))


def _import(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    try:
        if place.endswith(".py"):
            module = import_file(Path(place), f"graphcap_plugin_{Path(place).stem}")
        else:
            module = import_module(place)
    except ModuleNotFoundError as error:
        raise GraphcapError(
            f"Cannot import {place}: {error}. Install it, or give its file as file.py:Name."
        ) from None
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"class or function in {place}:", attribute, own)
    return getattr(module, attribute)
