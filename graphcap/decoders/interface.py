"""What a decoder reads, and what training and search ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphcap.graph.indexing import Padding
from graphcap.text.vocabulary import WORD_TOKENS, SpecialTokens, Vocabulary


class Memory(NamedTuple):
    """What an encoder made of a batch of graphs.

    Attributes:
        x: [rows, channels], grouped by graph.
        batch: [rows], the graph of each.
        ptr: [graphs + 1], where each graph's rows begin.
    """

    x: Tensor
    batch: Tensor
    ptr: Tensor

    @classmethod
    def of(cls, x: Tensor, batch: Tensor, graphs: int) -> "Memory":
        """From rows in any order."""
        batch, order = batch.sort(stable=True)
        ptr = torch.searchsorted(batch, torch.arange(graphs + 1, device=batch.device))
        return cls(x[order], batch, ptr)

    def mean(self) -> Tensor:
        """[graphs, channels]. Zeros for an empty graph."""
        x = self.x.to(torch.promote_types(self.x.dtype, torch.float))
        return scatter(x, self.batch, dim_size=len(self.ptr) - 1, reduce="mean")

    def padded(self) -> tuple[Tensor, Tensor]:
        """[graphs, rows, channels], and the mask of real rows. An empty graph has one of zeros."""
        padding = Padding(self.batch, self.ptr)
        mask = padding.pad(torch.ones_like(self.batch, dtype=torch.bool))
        mask[:, 0] = True
        return padding.pad(self.x), mask


Memories = Memory | Sequence[Memory]
"""Several are the branches of early fusion."""


class Captions(NamedTuple):
    """Captions to learn from, as token ids.

    Attributes:
        inputs: [captions, steps], the start token and then the targets.
        targets: [captions, steps], the tokens and the end token, padded with more of that.
        length: [captions], the number of targets. A caption of length zero is left out.
        graph: [captions], the graph that each describes.
    """

    inputs: Tensor
    targets: Tensor
    length: Tensor
    graph: Tensor

    @classmethod
    def of(
        cls,
        tokens: Sequence[Sequence[Sequence[int]]],
        special: SpecialTokens = WORD_TOKENS,
        *,
        max_length: int | None = None,
        device: torch.device | None = None,
    ) -> "Captions":
        """From each graph's captions, filled up to as many for each. One that is cut has no end."""
        each = max(1, *map(len, tokens))
        rows = [
            [*own, special.end]
            if max_length is None or len(own) <= max_length
            else own[:max_length]
            for captions in tokens
            for own in captions
        ]
        places = [g * each + n for g, captions in enumerate(tokens) for n in range(len(captions))]
        table = np.full((len(tokens) * each, 1 + max(map(len, rows), default=1)), special.end)
        table[:, 0], lengths = special.start, np.zeros(len(table), dtype=np.int64)
        for place, row in zip(places, rows, strict=True):
            table[place, 1 : len(row) + 1], lengths[place] = row, len(row)
        ids, length = (torch.from_numpy(array).to(device) for array in (table, lengths))
        graph = torch.arange(len(ids), device=ids.device) // each
        return cls(ids[:, :-1], ids[:, 1:], length, graph)

    @property
    def mask(self) -> Tensor:
        """[captions, steps], true for the targets that count."""
        return torch.arange(self.targets.size(1), device=self.length.device) < self.length[:, None]


class Stepper(Protocol):
    """Captions in the making, a row each, grouped by graph. It begins with one row per graph."""

    def step(self, tokens: Tensor) -> Tensor:
        """From each row's last token [rows] to the next one's logits [rows, vocab_size]."""

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        """Makes row i a copy of `rows[i]`, which without `width` is a row of the same graph.

        With it, rows may come and go, up to `width` for each graph. That can stall a GPU.
        """

    def attention(self) -> Tensor | None:
        """[rows, memory rows]: how the last step weighed the first memory, if it attends."""


class Decoder(nn.Module, ABC):
    """Built as `Decoder(channels, vocab_size, **options)`. Only `logits` has to be written."""

    vocabulary: Vocabulary | None = None
    """Set by a decoder that brings its own tokens."""

    @abstractmethod
    def logits(self, memory: Memory, captions: Captions) -> Tensor:
        """[captions, steps, vocab_size]: after each input, the logits of the next token."""

    def forward(self, memory: Memory, captions: Captions, label_smoothing: float = 0.0) -> Tensor:
        """The cross-entropy, summed over the tokens (Yao et al., equation 1)."""
        mask = captions.mask
        logits, targets = self.logits(memory, captions)[mask], captions.targets[mask]
        return F.cross_entropy(logits, targets, reduction="sum", label_smoothing=label_smoothing)

    def start(self, memory: Memory) -> Stepper:
        """By default each step reads its whole prefix again. One with a state can be faster."""
        return PrefixStepper(self, memory)

    @property
    def output_bias(self) -> Tensor | None:
        """[vocab_size], added to the logits, if the decoder has such a parameter."""
        return getattr(getattr(self, "output", None), "bias", None)

    @torch.no_grad()
    def set_prior(self, counts: Tensor) -> None:
        """Starts from the tokens' frequencies, or an LSTM spends its first epoch saturated."""
        if self.output_bias is not None:
            self.output_bias.copy_((counts.double() / counts.sum()).log())


class PrefixStepper:
    def __init__(self, decoder: Decoder, memory: Memory) -> None:
        self.decoder, self.memory = decoder, memory
        self.graph = torch.arange(len(memory.ptr) - 1, device=memory.ptr.device)
        self.prefix = self.graph.new_zeros(len(self.graph), 0)

    def step(self, tokens: Tensor) -> Tensor:
        self.prefix = prefix = torch.cat([self.prefix, tokens[:, None]], dim=1)
        captions = Captions(prefix, prefix, torch.full_like(tokens, prefix.size(1)), self.graph)
        logits = self.decoder.logits(self.memory, captions)[:, -1]
        return logits.to(torch.promote_types(logits.dtype, torch.float))

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.prefix, self.graph = self.prefix[rows], self.graph[rows]

    def attention(self) -> None:
        return None
