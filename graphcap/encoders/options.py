"""The types of the built-in encoders' options, which `pydantic.validate_call` enforces."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from graphcap.runtime.errors import GraphcapError

Depth = Annotated[int, Field(strict=True, ge=0)]
Size = Annotated[int, Field(strict=True, ge=1)]
DropoutRate = Annotated[float, Field(strict=True, ge=0, lt=1)]
Flag = Annotated[bool, Field(strict=True)]


def _no_number(value: Any) -> Any:
    """A `Literal` would take 1 for True, which a `Flag` refuses."""
    if type(value) in (int, float):
        raise ValueError("give true, false or inside")
    return value


Residual = Annotated[Literal[True, False, "inside"], BeforeValidator(_no_number)]


def head_channels(channels: int, heads: int) -> int:
    if channels % heads:
        raise GraphcapError(f"encoder.heads = {heads} must divide the {channels} channels.")
    return channels // heads
