"""The types of the built-in encoders' options, which `pydantic.validate_call` enforces."""

from typing import Annotated

from pydantic import Field

from graphcap.runtime.errors import GraphcapError

Depth = Annotated[int, Field(strict=True, ge=0)]
Size = Annotated[int, Field(strict=True, ge=1)]
DropoutRate = Annotated[float, Field(strict=True, ge=0, lt=1)]
Flag = Annotated[bool, Field(strict=True)]


def head_channels(channels: int, heads: int) -> int:
    if channels % heads:
        raise GraphcapError(f"encoder.heads = {heads} must divide the {channels} channels.")
    return channels // heads
