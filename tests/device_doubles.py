"""What stands in for a GPU: modes that find stray tensors, and that count stalls and launches."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from graphcap.encoders.pretend_device import PretendDevice


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class OneDevice(TorchDispatchMode):
    """Under a default device of `meta`, raises where such a tensor meets one on the CPU."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {tensor.device.type for tensor in tensors_in((args, kwargs))}
        assert len(devices) < 2, f"{func} mixes devices"
        return func(*args, **kwargs or {})


class StrictDevice(PretendDevice):
    """Also counts what is read from a store as being on the CPU, and refuses to leave for numpy.

    PyG and transformers survive it, as they do not a default device of `meta`.
    """

    def __enter__(self):
        self.from_numpy = torch.from_numpy

        def from_host(array):
            self.on_host[tensor := self.from_numpy(array)] = True
            return tensor

        torch.from_numpy = from_host
        return super().__enter__()

    def __exit__(self, *error):
        torch.from_numpy = self.from_numpy
        return super().__exit__(*error)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        assert name not in ("numpy", "__array__") or args[0] in self.on_host
        if name == "__getitem__" and args[0] in self.on_host:
            assert all(index in self.on_host for index in tensors_in(args[1:]))
        return super().__torch_function__(func, types, args, kwargs)


class Costs(TorchFunctionMode):
    """Counts calls, which a GPU pays for as launches, and those that would make it stall."""

    STALLING = frozenset(
        [
            "item",
            "tolist",
            "numpy",
            "cpu",
            "__bool__",
            "__int__",
            "__float__",
            "__index__",
            "nonzero",
            "unique",
            "bincount",
            "repeat_interleave",
            "masked_select",
            "new_tensor",
            "tensor",
        ]
    )

    def __init__(self):
        super().__init__()
        self.calls, self.stalls = Counter(), Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, result = getattr(func, "__name__", ""), func(*args, **kwargs or {})
        indices = tensors_in(args[1:2]) if name in ("__getitem__", "__setitem__") else []
        if name in self.STALLING or any(index.dtype == torch.bool for index in indices):
            self.stalls[name] += 1
        self.calls[name] += bool(tensors_in(result))
        return result
