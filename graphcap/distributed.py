"""Shares work between the processes of `torchrun` or `accelerate launch`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch.distributed as dist

T = TypeVar("T")


def rank_and_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def map_shared(work: Callable[[np.ndarray], Sequence[T]], items: np.ndarray) -> list[T]:
    """Each process works on its share of `items`, and all get all results, in order, each once."""
    rank, size = rank_and_size()
    results = list(work(np.array_split(items, size)[rank]))
    if size == 1:
        return results
    gathered: list[Any] = [None] * size
    dist.all_gather_object(gathered, results)
    return [result for part in gathered for result in part]


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]
