"""What a decoder reads, and what training and search ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphcap.decoders.packing import PackedCaptions


class Memory(NamedTuple):
    """The encoded nodes of a batch of graphs."""

    x: Tensor
    batch: Tensor
    ptr: Tensor

    def mean(self) -> Tensor:
        """[graphs, channels]. Zeros for an empty graph."""
        x = self.x.to(torch.promote_types(self.x.dtype, torch.float))
        return scatter(x, self.batch, dim_size=len(self.ptr) - 1, reduce="mean")


class Stepper(Protocol):
    """Captions in the making, a row each, grouped by graph. It begins with one row per graph."""

    def step(self, words: Tensor) -> Tensor:
        """Takes each row's last word [rows], and gives the next one's logits [rows, vocabulary]."""

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        """Makes row i a copy of `rows[i]`, which without `width` is a row of the same graph.

        With it, rows may come and go, up to `width` for each graph. That can stall a GPU.
        """

    def attention(self) -> Tensor | None:
        """[rows, nodes]: how the last step weighed the first memory's nodes, if it attends."""


class Decoder(nn.Module, ABC):
    """Attends to one memory, or to several for early fusion."""

    embedding: nn.Embedding
    output: nn.Linear

    @abstractmethod
    def forward(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        """[tokens, width]: for each token, the vector from which `output` predicts it."""

    @abstractmethod
    def start(self, memories: Sequence[Memory]) -> Stepper: ...
