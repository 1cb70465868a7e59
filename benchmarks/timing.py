"""Times pieces of work in turns, so that all meet the same machine."""

import ctypes
import platform
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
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
    rounds: list[float]
    """The seconds of each."""
    peak_mb: float
    """The most memory in use during the work, over what was in use before it."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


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


def race(works: Iterable[Work], device: torch.device, rounds: int) -> dict[Work, Timing]:
    """Times each work once a round, after a round of warm-up in which the memory is watched."""
    timings = {}
    for work in dict.fromkeys(works):
        peaks: list[float] = []
        return_freed_memory()
        with _watch_memory(device, peaks):
            work()
        timings[work] = Timing([], peaks[0])
    for _ in range(rounds):
        for work, timing in timings.items():
            _wait_for(device)
            start = time.perf_counter()
            work()
            _wait_for(device)
            timing.rounds.append(time.perf_counter() - start)
    return timings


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
    works = [lambda: a @ b, lambda: product(a, b.T)]
    return 2 * side**3 / min(timing.seconds for timing in race(works, device, rounds=5).values())


def product_flops(work: Work) -> int:
    def one_dnn(x: torch.Size, weight: torch.Size, *_: object, **__: object) -> int:
        return 2 * x.numel() * weight[0]

    kernels = {torch.ops.mkldnn._linear_pointwise: one_dnn} if mkldnn.is_available() else {}
    with FlopCounterMode(display=False, custom_mapping=kernels) as counter:
        work()
    return counter.get_total_flops()
