"""Shares work between the processes of `torchrun` or `accelerate launch`."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from graphcap.runtime.devices import pick_device
from graphcap.runtime.launch import Place, place_to_join, rank_and_size, working_as


@contextmanager
def sharing_work(device: str | torch.device | None) -> Iterator[torch.device]:
    """Joins a launcher's other processes for a block, and yields this one's device.

    The process group lasts as long as the block. Outside one, this module's functions act alone.
    """
    place, device = place_to_join(), pick_device(device)
    if place.size == 1:
        yield device
        return
    with ExitStack() as stack:
        if device.type == "cuda":
            device = torch.device("cuda", place.local_rank % torch.cuda.device_count())
            stack.enter_context(torch.cuda.device(device))
        stack.callback(setattr, sys, "excepthook", sys.excepthook)  # torch wraps it.
        store = _rendezvous(place)
        # A group would find the addresses of the one before it under the same keys.
        turn = (store.add("graphcap/joined", 1) - 1) // place.size
        # NCCL refuses two processes on one GPU.
        has_own_gpu = device.type == "cuda" and place.local_size <= torch.cuda.device_count()
        dist.init_process_group(
            "nccl" if has_own_gpu else "gloo",
            store=dist.PrefixStore(f"graphcap/{turn}", store),
            rank=place.rank,
            world_size=place.size,
        )
        stack.callback(dist.destroy_process_group)
        stack.callback(gc.collect)  # DDP that outlives its group can abort the process at exit.
        stack.enter_context(working_as(place))
        wait_for_all()
        yield device
        wait_for_all()


@cache
def _rendezvous(place: Place) -> dist.Store:
    """Kept, since under MPI the first process serves it, and the others may come back sooner."""
    os.environ.setdefault("MASTER_PORT", "29500")
    return next(dist.rendezvous("env://", place.rank, place.size))[0]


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


def gather[T](own: T) -> list[T]:
    """Every process's value, by rank."""
    values: list[Any] = [own] * rank_and_size()[1]
    if len(values) > 1:
        dist.all_gather_object(values, own)
    return values


def map_shared[T](work: Callable[[np.ndarray], Sequence[T]], items: np.ndarray) -> list[T]:
    """Each process works on its share of `items`, and all get all results, in order, each once."""
    rank, size = rank_and_size()
    share = np.array_split(items, size)[rank]
    return [result for part in gather(list(work(share)) if len(share) else []) for result in part]


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]
