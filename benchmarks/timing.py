"""Times two pieces of work in turns, so that both meet the same machine."""

import ctypes
import platform
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch
from torch.backends import mkldnn
from torch.utils.flop_counter import FlopCounterMode

from graphcap.ops.products import product

Work = Callable[[], object]


@dataclass
class Timing:
    seconds: float
    peak_mb: float
    """The most memory in use during the work, over what was in use before it."""


@contextmanager
def _watch_memory(device: torch.device, peaks: list[float]) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield
        peaks.append((torch.cuda.max_memory_allocated(device) - before) / 1e6)
        return
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    peaks.append((max(seen) - seen[0]) / 1e6)


def race(works: dict[str, Work], device: torch.device, rounds: int = 3) -> dict[str, Timing]:
    """Median times after one round of warm-up, in which the memory is watched."""
    seconds: dict[str, list[float]] = {name: [] for name in works}
    peaks: list[float] = []
    for work in works.values():
        return_freed_memory()
        with _watch_memory(device, peaks):
            work()
    for _ in range(rounds):
        for name, work in works.items():
            _wait_for(device)
            start = time.perf_counter()
            work()
            _wait_for(device)
            seconds[name].append(time.perf_counter() - start)
    return {
        name: Timing(statistics.median(seconds[name]), peak)
        for name, peak in zip(works, peaks, strict=True)
    }


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def product_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The machine's limit, in FLOP/s: that of one large matrix product, by its fastest kernel."""
    side = 8192 if device.type == "cuda" else 2048
    a, b = torch.randn(2, side, side, device=device).to(dtype)
    works: dict[str, Work] = {"torch": lambda: a @ b, "graphcap": lambda: product(a, b.T)}
    return 2 * side**3 / min(timing.seconds for timing in race(works, device, rounds=5).values())


def product_flops(work: Work) -> int:
    def one_dnn(x: torch.Size, weight: torch.Size, *_: object, **__: object) -> int:
        return 2 * x.numel() * weight[0]

    kernels = {torch.ops.mkldnn._linear_pointwise: one_dnn} if mkldnn.is_available() else {}
    with FlopCounterMode(display=False, custom_mapping=kernels) as counter:
        work()
    return counter.get_total_flops()
