"""Sets up the process of a command that runs a model."""

import gc
import sys
from types import ModuleType


def start_torch() -> None:
    """Imports torch and PyG in about half the usual time, and tunes the allocator."""
    if "torch_geometric" not in sys.modules:
        gc.disable()  # Imports make only objects that last.
        _import_pyg()
        gc.freeze()
        gc.enable()
    from graphcap.runtime.devices import reuse_freed_memory

    reuse_freed_memory()


def _import_pyg() -> None:
    """PyG imports torch's compiler and transformers up front. They can wait until they are used."""
    import torch  # noqa: F401

    waiting = [name for name in ("torch._dynamo", "transformers") if name not in sys.modules]
    sys.modules.update({name: ModuleType(name) for name in waiting})
    try:
        import torch_geometric  # noqa: F401
    finally:
        for name in waiting:
            del sys.modules[name]
