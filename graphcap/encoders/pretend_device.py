"""Finds, without a GPU, the tensors that would be left on the CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

_HOST = torch.device("cpu", 0)  # What a tensor on the host says that its device is.


class WrongDevice(Exception):
    pass


class PretendDevice(TorchFunctionMode):
    """Treats every tensor that exists as being on a GPU, and follows those made without a device.

    Unlike a default device of `meta`, it allows what a GPU allows: reading such a tensor, moving
    it with `.to(x.device)`, and using it as a scalar or an index.
    """

    def __init__(self) -> None:
        super().__init__()
        self.on_host = WeakIdKeyDictionary()
        self.used_numpy = False  # What `torch.from_numpy` makes cannot be followed.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        given = tree_leaves((args, kwargs))
        if name in ("__getitem__", "__setitem__") and args[0] not in self.on_host:
            given = tree_leaves((args[0], args[2:]))
        self.used_numpy |= name == "numpy"
        tensors = [item for item in given if isinstance(item, Tensor)]
        host = [tensor for tensor in tensors if tensor in self.on_host]
        if name == "__getitem__" and self.used_numpy and args[0] in self.on_host:
            tensors = host
        moves = name in ("to", "type_as", "copy_") and len(host) < len(tensors)
        placed = moves or any(isinstance(x, torch.device) and x != _HOST for x in given)
        if not placed and len(host) < len(tensors) and any(tensor.dim() for tensor in host):
            raise WrongDevice(f"{name} would get tensors on two devices. Pass device=x.device.")
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.device) and host:
            return _HOST
        if name == "cpu" and isinstance(result, Tensor):
            result, placed, host = result.clone(), False, tensors
        elif placed and host and result is args[0]:
            result = result.clone()
        if not placed and len(host) == len(tensors):
            for item in tree_leaves(result):
                if isinstance(item, Tensor):
                    self.on_host[item] = True
        return result
