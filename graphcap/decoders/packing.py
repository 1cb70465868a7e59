"""Captions without padding: longest first, and step by step."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphcap.graph.indexing import rank_in_group
from graphcap.text.vocabulary import START


class PackedCaptions(NamedTuple):
    """A *row* is a caption in sorted order. Step t holds a token of the first `sizes[t]` rows.

    Attributes:
        inputs: [tokens], the word before each token.
        targets: [tokens].
        row: [tokens], each token's row.
        position: [tokens], each token's step.
        sizes: The number of rows at each step.
        order: [rows], each row's place among the captions as given.
        graph: [rows], the graph that each row describes.
        slot: [rows], its place among that graph's rows.
    """

    inputs: Tensor
    targets: Tensor
    row: Tensor
    position: Tensor
    sizes: list[int]
    order: Tensor
    graph: Tensor
    slot: Tensor

    def tokens_of(self, table: Tensor) -> Tensor:
        """[tokens], from a [captions, steps] table in the order of the captions as given."""
        return table[self.order[self.row], self.position]


def shift_right(words: Tensor) -> Tensor:
    return torch.cat([torch.full_like(words[..., :1], START), words[..., :-1]], dim=-1)


def pack(words: Tensor, lengths: Tensor, graph: Tensor) -> PackedCaptions:
    """Packs [captions, steps] words. A caption of length zero is left out."""
    lengths, order = lengths.sort(descending=True, stable=True)
    real = torch.arange(words.size(1), device=words.device)[:, None] < lengths
    position, row = real.nonzero().T
    sizes = [size for size in real.sum(1).tolist() if size]
    lengths, order = lengths[: sizes[0]], order[: sizes[0]]
    return PackedCaptions(
        inputs=shift_right(words)[order[row], position],
        targets=words[order[row], position],
        row=row,
        position=position,
        sizes=sizes,
        order=order,
        graph=graph[order],
        slot=rank_in_group(graph[order], lengths),
    )
