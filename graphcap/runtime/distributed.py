"""Shares work between the processes of `torchrun` or `accelerate launch`."""

import atexit
import gc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch.distributed as dist
from torch import Tensor, nn

from graphcap.runtime.devices import pick_device
from graphcap.runtime.launch import launched_rank

T = TypeVar("T")


def join_launch(device: str | None) -> str | None:
    """Joins the other processes if a launcher started this one, and gives its own device."""
    if launched_rank() is None:
        return device
    from accelerate import PartialState

    atexit.register(_leave)
    return str(PartialState(cpu=pick_device(device).type == "cpu").device)


def _leave() -> None:
    """A group that outlives the interpreter can abort the process as it exits."""
    if dist.is_initialized():
        gc.collect()
        dist.destroy_process_group()


def rank_and_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def is_first() -> bool:
    """The first process alone writes."""
    return rank_and_size()[0] == 0


def wait_for_all() -> None:
    gather(None)


def replicated(module: nn.Module) -> nn.Module:
    """The module, with its gradients averaged over the processes. A batch may leave some unused."""
    if rank_and_size()[1] == 1:
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def summed(own: Tensor) -> Tensor:
    """Over all processes, in place."""
    if rank_and_size()[1] > 1:
        dist.all_reduce(own)
    return own


def gather(own: T) -> list[T]:
    """Every process's value, by rank."""
    values: list[Any] = [own] * rank_and_size()[1]
    if len(values) > 1:
        dist.all_gather_object(values, own)
    return values


def map_shared(work: Callable[[np.ndarray], Sequence[T]], items: np.ndarray) -> list[T]:
    """Each process works on its share of `items`, and all get all results, in order, each once."""
    rank, size = rank_and_size()
    share = np.array_split(items, size)[rank]
    return [result for part in gather(list(work(share)) if len(share) else []) for result in part]


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]
