"""The choice of device and precision."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Precision

_SYNCHRONOUS = ("cpu",)


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default CUDA where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError):
        raise GraphcapError(f"Device '{name}' is not available. Try --device cpu.") from None
    return device


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def autocast(precision: Precision, device: torch.device) -> Iterator[None]:
    enabled = compute_dtype(precision, device) == torch.bfloat16
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=True):
            yield
    finally:  # Inside a caller's autocast, torch would keep its casts of weights that then change.
        torch.clear_autocast_cache()


def is_asynchronous(device: torch.device) -> bool:
    """Whether the device works through a queue, as a GPU does.

    There, reading a value back stalls it and each operation costs a launch, so loops keep their
    shapes and take whole batches. A CPU pays for arithmetic, so it skips all that it can.
    """
    return device.type not in _SYNCHRONOUS


def reuse_freed_memory() -> None:
    """Stops glibc from returning large tensors to the system, only to fault them in again at the
    next step. That costs a fifth of a training step on a CPU.

    It cannot be undone, so only graphcap's own processes call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)
