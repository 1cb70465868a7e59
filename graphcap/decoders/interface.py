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
    """Captions in the making, as a [graphs, width] table of rows. It begins one row wide."""

    def step(self, words: Tensor) -> Tensor:
        """Takes each row's last word [rows], and gives log-probabilities [rows, vocabulary]."""

    def reorder(self, rows: Tensor) -> None:
        """Makes a new [graphs, width] table from the old one's rows, each line from one graph."""

    def attention(self) -> Tensor | None:
        """[rows, nodes]: how the last step weighed the first memory's nodes, if it attends."""


class Decoder(nn.Module, ABC):
    """Attends to one memory, or to several for early fusion."""

    output: nn.Linear

    @abstractmethod
    def forward(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        """[tokens, width]: for each token, the vector from which `output` predicts it."""

    @abstractmethod
    def start(self, memories: Sequence[Memory]) -> Stepper: ...
