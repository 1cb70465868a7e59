"""Spreads cells over devices."""

import logging
import os
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from queue import Empty, SimpleQueue

import torch

from graphcap.experiments.ablation.cells import Cell
from graphcap.runtime.devices import pick_device, reuse_freed_memory
from graphcap.runtime.errors import GraphcapError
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
    if len(devices) > 1:
        cells = _spread(cells, devices)
        if cells:
            log.warning("Workers cannot import some plug-ins, so their cells run in this process.")
    for number, cell in enumerate(cells, 1):
        log.info(f"Cell {number} of {len(cells)}: {cell}.")
        cell.complete(devices[0])
        _report(cell)


def _spread(cells: Sequence[Cell], devices: Sequence[str]) -> list[Cell]:
    """Returns the cells that no worker can take, such as those with a lambda."""
    waiting = SimpleQueue[Cell]()
    for cell in cells:
        waiting.put(cell)
    threads = max((os.cpu_count() or 1) // len(devices), 1)
    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            left = pool.map(lambda device: list(_serve(waiting, device, threads)), devices)
            return [cell for own in left for cell in own]
        finally:  # After Ctrl-C, no further cell starts.
            while not waiting.empty():
                waiting.get()


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    reuse_freed_memory()
    console.quiet = True


def _complete_sent(sent: bytes, device: str) -> bool:
    """False if the cell's parts live only in the process that sent it, as a notebook's do."""
    try:
        cell = pickle.loads(sent)
        cell.find_parts()
    except (AttributeError, ImportError, GraphcapError):
        return False
    cell.complete(device)
    return True


def _serve(waiting: SimpleQueue[Cell], device: str, threads: int) -> Iterator[Cell]:
    """A process per cell, since a crash or a CUDA error would spoil the cells after it."""
    while True:
        try:
            cell = waiting.get_nowait()
        except Empty:
            return
        try:
            sent = pickle.dumps(cell)
        except (pickle.PicklingError, AttributeError, TypeError):
            yield cell
            continue
        with ProcessPoolExecutor(1, get_context("spawn"), _start_worker, (threads,)) as worker:
            try:
                if not worker.submit(_complete_sent, sent, device).result():
                    yield cell
                    continue
            except BrokenProcessPool:
                cell.fail("Its process died.")
        _report(cell)
