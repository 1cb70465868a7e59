"""The decoders by name, and their settings."""

from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator
from torch import nn

from graphcap.decoders.interface import Decoder
from graphcap.decoders.plain import PlainDecoder
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.registry import PartName, Registry, split_options
from graphcap.runtime.settings import Settings

DECODERS = Registry(
    "decoder",
    {
        "lstm": ("graphcap.decoders:LSTMDecoder", "One LSTM from the mean node (Mozes et al.)"),
        "lstm-attention": ("graphcap.decoders:LSTMDecoder", "The same with soft attention"),
        "top-down": ("graphcap.decoders:TopDownDecoder", "Two LSTMs with attention (Yao et al.)"),
        "transformer": ("graphcap.decoders:TransformerDecoder", "A Transformer"),
    },
    {"hf": "graphcap.decoders.hugging_face:find_decoder"},
)
register_decoder = DECODERS.register


class DecoderConfig(Settings):
    """Each decoder gets those of these keys that it takes, and any other `decoder.KEY`.

    The defaults are for the built-in decoders. Others keep their own.
    """

    model_config = ConfigDict(extra="allow")

    name: PartName = "top-down"
    """`lstm`, `lstm-attention`, `top-down`, `transformer`, `hf:NAME` or a plug-in."""
    embedding: int | None = Field(default=256, ge=1)
    """Width of the word embeddings of the LSTMs."""
    hidden: int | None = Field(default=256, ge=1)
    """Width of each layer."""
    attention: int | None = Field(default=128, ge=1)
    """Width of the LSTMs' attention."""
    dropout: float | None = Field(default=0.3, ge=0, lt=1)
    """Before the output layer. The Transformer has half of it on each sublayer too."""
    batch_norm: bool | None = True
    """For Mozes' decoders: normalise the mean node before it becomes the first state."""
    layers: int | None = Field(default=2, ge=1)
    """Of the Transformer."""
    heads: int | None = Field(default=4, ge=1)
    """Of the Transformer."""

    @model_validator(mode="after")
    def _fit_keys_to_the_decoder(self) -> Self:
        shared = type(self).model_fields.keys()
        if not DECODERS.is_built_in(self.name):
            for key in shared - self.model_fields_set - {"name"}:
                setattr(self, key, None)
        elif other := next(iter(self.model_extra or ()), None):
            raise unknown_name("config key", f"decoder.{other}", [f"decoder.{k}" for k in shared])
        return self

    @model_validator(mode="after")
    def _make_a_folder_absolute(self) -> Self:
        """A run reads its language model again, from wherever it is used."""
        name = split_options(self.name)[0]
        if name.startswith("hf:") and (folder := Path(name[3:]).expanduser()).is_dir():
            self.name = self.name.replace(name, f"hf:{folder.resolve()}", 1)
        return self

    def build(self, channels: int | list[int], vocab_size: int) -> Decoder:
        taken, own = DECODERS.option_names(self.name), self.model_extra or {}
        shared = self.model_dump(exclude={"name", *own}, exclude_none=True)
        options: dict[str, Any] = {k: v for k, v in shared.items() if taken is None or k in taken}
        options |= {"attention": None} if self.name.partition("[")[0] == "lstm" else {}
        decoder = DECODERS.build(self.name, channels, vocab_size, **options, **own)
        if not isinstance(decoder, nn.Module):
            raise GraphcapError(f"The decoder {self.name} must be a torch.nn.Module.")
        return decoder if isinstance(decoder, Decoder) else PlainDecoder(decoder, vocab_size)
