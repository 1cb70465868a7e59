"""The few largest of many values."""

from math import isqrt

import torch
from torch import Tensor


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` for [rows, columns], but for the order of ties.

    On a CPU `topk` visits one value at a time, and `amax` many. The k largest lie in the k groups
    of columns with the largest maxima, so only those are visited.
    """
    rows, columns = scores.shape
    size = isqrt(columns // k)
    if not scores.is_cpu or size < 8 or rows < 16:
        return scores.topk(k)
    groups = columns // size  # Group g has the columns g, g + groups, ...
    best = scores[:, : size * groups].view(rows, size, groups).amax(1).topk(k).indices
    every = torch.arange(columns, device=scores.device)
    members, rest = best[..., None] + every[:size] * groups, every[size * groups :]
    candidates = torch.cat([members.flatten(1), rest.expand(rows, -1)], dim=1)
    values, places = scores.gather(1, candidates).topk(k)
    return values, candidates.gather(1, places)
