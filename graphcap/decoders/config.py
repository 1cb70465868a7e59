"""Settings of the decoders and of the search."""

from typing import Literal

from pydantic import Field

from graphcap.runtime.settings import Precision, Settings


class DecoderConfig(Settings):
    name: Literal["lstm", "lstm-attention", "top-down", "transformer"] = "top-down"
    embedding: int = Field(default=256, ge=1)
    hidden: int = Field(default=256, ge=1)
    attention: int = Field(default=128, ge=1)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    batch_norm: bool = True
    """For Mozes' decoders: normalise the mean node before it becomes the first state."""
    layers: int = Field(default=2, ge=1)
    """For the Transformer, as is `heads`. Its width is `hidden`, and it halves `dropout`."""
    heads: int = Field(default=4, ge=1)


class SearchConfig(Settings):
    beam_size: int = Field(default=3, ge=1)
    """1 is greedy search."""
    max_words: int = Field(default=20, ge=1)
    no_repeat: int = Field(default=0, ge=0)
    """Never write a run of this many words twice. 0 allows any."""
    length_penalty: float = Field(default=0.0, ge=0)
    """Finished captions are ranked by log-probability / length ** length_penalty."""
    precision: Precision = "fp32"
    """In bf16, rounding lets a graph's neighbours in the batch change its caption."""
