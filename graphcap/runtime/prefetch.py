"""Brings batches to a device, and on a GPU loads the next ones while it works."""

import copy
from collections.abc import Callable, Generator, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch_geometric.data import Data

from graphcap.runtime.devices import is_asynchronous
from graphcap.runtime.threads import ahead

HOST = torch.device("cpu")


def _each_tensor[T](batch: T, change: Callable[[Tensor], Tensor]) -> T:
    """PyG's own `to` would change a graph in place."""

    def visit(leaf: Any) -> Any:
        return copy.copy(leaf).apply(visit) if isinstance(leaf, Data) else change(leaf)

    return tree_map_only((Tensor, Data), visit, batch)


def to_device[T](batch: T, device: torch.device) -> T:
    """Graphs and tensors, in any tuples or lists. Float16 features travel as such, then widen."""

    def move(tensor: Tensor) -> Tensor:
        tensor = tensor.to(device, non_blocking=device.type == "cuda")
        return tensor.float() if tensor.dtype == torch.half else tensor

    return _each_tensor(batch, move)


def prefetched[S, T](
    load: Callable[[S], T], items: Iterable[S], device: torch.device
) -> Generator[T, None, None]:
    """Each item's batch on the device. `load` must draw no random numbers.

    On a CPU, a loading thread would only take a core from the model.
    """

    def pinned(item: S) -> T:
        if device.type != "cuda":
            return load(item)
        with torch.cuda.device(device):  # A new thread would start on the first GPU.
            return _each_tensor(load(item), Tensor.pin_memory)

    batches = ahead(pinned, items, 2) if is_asynchronous(device) else map(load, items)
    return (to_device(batch, device) for batch in batches)
