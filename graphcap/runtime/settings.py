"""Typed settings, from a TOML preset and `KEY=VALUE` overrides."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from graphcap.runtime.errors import GraphcapError, unknown_name

Precision = Literal["auto", "fp32", "bf16"]
Overrides = Mapping[str, Any] | Iterable[str]
"""Dotted keys with their values, or `KEY=VALUE` strings as `--set` takes them."""


class Settings(BaseModel):
    """A section of a config. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def resolve(cls, values: Mapping[str, Any], overrides: Overrides = ()) -> Self:
        try:
            return cls.model_validate(override(values, overrides))
        except ValidationError as error:
            problem = error.errors()[0]
            path = [str(part) for part in problem["loc"]]
            key, given = ".".join(path), problem["input"]
            if problem["type"] != "extra_forbidden":
                raise GraphcapError(f"Config key '{key}' = {given!r}: {problem['msg']}.") from None
            key = next(flatten({key: given}), (key,))[0]
            raise unknown_name("config key", key, dict(flatten(cls().model_dump()))) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as (dotted key, value)."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def as_list(value: Any) -> list[Any]:
    """A shell strips the quotes from `["a", "b"]`, and one item needs no list."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return split_list(value[1:-1])
    return list(value) if isinstance(value, list | tuple) else [value]


LISTED = BeforeValidator(as_list)


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(flatten(overrides))
    parsed = {}
    for assignment in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise GraphcapError(f"--set {assignment} has no value. Write --set KEY=VALUE.")
        try:
            parsed[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            # A shell strips the quotes that TOML wants around a string.
            word = text.strip()
            parsed[key.strip()] = {"True": True, "False": False}.get(word, word)
    return parsed


def _copied(values: Mapping[str, Any]) -> dict[str, Any]:
    """The tables are copied, but not a module that is given as a value."""
    return {k: _copied(v) if isinstance(v, Mapping) else v for k, v in values.items()}


def override(values: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    result = _copied(values)
    for key, value in parse_overrides(overrides).items():
        *sections, last = key.split(".")
        table = result
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise GraphcapError(f"Config key '{key}': '{section}' is a value, not a section.")
        table[last] = value
    return result
