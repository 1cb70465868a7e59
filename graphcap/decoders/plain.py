"""Any module from tokens and padded rows to logits, as a decoder."""

import torch
from torch import Tensor, nn

from graphcap.decoders.interface import Captions, Decoder, Memory
from graphcap.runtime.errors import GraphcapError


class PlainDecoder(Decoder):
    """Calls `module(tokens, rows, mask)`, and adds a bias that starts at the words' frequencies.

    Shapes:
        tokens: [captions, steps].
        rows: [captions, rows, channels], of each caption's graph.
        mask: [captions, rows], true for the real ones.
        result: [captions, steps, vocab_size], each step from the tokens up to it alone.
    """

    def __init__(self, module: nn.Module, vocab_size: int) -> None:
        super().__init__()
        self.module, self.bias = module, nn.Parameter(torch.zeros(vocab_size))

    @property
    def output_bias(self) -> Tensor:
        return self.bias

    def logits(self, memory: Memory, captions: Captions) -> Tensor:
        rows, mask = (part[captions.graph] for part in memory.padded())
        keeps_autocast = getattr(self.module, "mixed_precision", False)
        enabled = keeps_autocast and torch.is_autocast_enabled(rows.device.type)
        with torch.autocast(rows.device.type, torch.bfloat16, enabled):
            logits = self.module(captions.inputs, rows.to(self.bias.dtype), mask)
        if getattr(logits, "shape", None) != (shape := (*captions.inputs.shape, len(self.bias))):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise GraphcapError(
                f"{type(self.module).__name__} returned {found}, not {shape}. "
                "Return logits of shape [captions, steps, vocab_size]."
            )
        return logits + self.bias
