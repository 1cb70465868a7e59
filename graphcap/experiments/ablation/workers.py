"""Spreads cells over devices."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from queue import Empty, SimpleQueue

import torch

from graphcap.experiments.ablation.cells import Cell
from graphcap.runtime.devices import pick_device
from graphcap.runtime.progress import console

log = logging.getLogger(__name__)


def _report(cell: Cell) -> None:
    if error := cell.error():
        log.error(f"{cell} failed: {error}")
    else:
        log.info(f"{cell} {'is done' if cell.result() else 'is with another process'}.")


def complete_cells(cells: Sequence[Cell], devices: Sequence[str] = ()) -> None:
    """By default on every GPU. One device works in this process; several get a process each."""
    devices = devices or [f"cuda:{n}" for n in range(torch.cuda.device_count())] or ["cpu"]
    for device in devices:
        pick_device(device)
    if len(devices) == 1:
        for number, cell in enumerate(cells, 1):
            log.info(f"Cell {number} of {len(cells)}: {cell}.")
            cell.complete(devices[0])
            _report(cell)
        return
    waiting = SimpleQueue[Cell]()
    for cell in cells:
        waiting.put(cell)
    threads = max((os.cpu_count() or 1) // len(devices), 1)
    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            list(pool.map(lambda device: _serve(waiting, device, threads), devices))
        finally:  # After Ctrl-C, no further cell starts.
            while not waiting.empty():
                waiting.get()


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    console.quiet = True


def _serve(waiting: SimpleQueue[Cell], device: str, threads: int) -> None:
    """A process per cell, since a crash or a CUDA error would spoil the cells after it."""
    while True:
        try:
            cell = waiting.get_nowait()
        except Empty:
            return
        with ProcessPoolExecutor(1, get_context("spawn"), _start_worker, (threads,)) as worker:
            try:
                worker.submit(cell.complete, device).result()
            except BrokenProcessPool:
                cell.fail("Its process died.")
        _report(cell)
