"""The config of a parser."""

from typing import Literal

from pydantic import Field

from graphcap.encoders.text_model import MINILM
from graphcap.runs.config import RunConfig
from graphcap.runtime.settings import Precision, Settings


class TaggerConfig(Settings):
    text_model: str = MINILM
    """A BERT on Hugging Face, or its folder. The run holds only its differences from it."""
    rank: int = Field(default=64, ge=1)
    """Of those differences."""
    hidden: int = Field(default=256, ge=8, multiple_of=8)
    """Width of the layers that link mentions."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """In the text model and above it."""
    precision: Precision = "auto"
    """Of parsing. `auto` is bf16 where the hardware has it."""


class ParsingConfig(RunConfig):
    task: Literal["parsing"] = "parsing"
    model: TaggerConfig = Field(default_factory=TaggerConfig)
    min_count: int = Field(default=2, ge=1)
    """Edits and predicate templates that are rarer in training are not learned."""
    compose: float = Field(default=0.25, ge=0, le=1)
    """The share of training sentences that are made longer with parts of others."""
