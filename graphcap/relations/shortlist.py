"""Keeps a graph's best predictions, out of more than would fit in memory."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from graphcap.graph.indexing import rank_in_group
from graphcap.graph.scene_graph import SceneGraph


class Candidates(NamedTuple):
    pairs: Tensor
    """[2, candidates]."""
    score: Tensor
    """[candidates]."""
    value: Tensor
    """[candidates, ...]: what else to keep of each."""


def shortlist(graph: SceneGraph, chunks: Iterable[Candidates], most: int) -> Candidates:
    """Each graph's `most` best by score × both objects' scores, in the order given."""

    def best_of(parts: list[Candidates]) -> Candidates:
        pairs, score, value = map(torch.cat, zip(*parts, strict=True), (1, 0, 0))
        if len(score) <= most:
            return Candidates(pairs, score, value)
        kept = rank_in_group(graph.batch[pairs[0]], graph.score[pairs].prod(0) * score) < most
        return Candidates(pairs[:, kept], score[kept], value[kept])

    held, unsorted = [], 0
    for chunk in chunks:
        held.append(chunk)
        unsorted += len(chunk.score)
        if unsorted > most:
            held, unsorted = [best_of(held)], 0
    return best_of(held)
