"""This process's place among those of `torchrun` or `accelerate launch`. It needs no torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 0


# `torchrun`'s names, then MPI's, through which `accelerate launch` starts CPU processes.
_VARIABLES = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
)
_PLACE = ContextVar("place", default=Place())  # noqa: B039


def launched_place() -> Place:
    """As the launcher gave it in the environment."""
    for names in _VARIABLES if "MASTER_ADDR" in os.environ else ():
        if (place := Place(*(int(os.environ.get(name) or 0) for name in names))).size > 1:
            return place
    return Place()


def place_to_join() -> Place:
    """A program with a process group of its own decides what each process does, so none shares."""
    distributed = sys.modules.get("torch.distributed")
    return Place() if distributed and distributed.is_initialized() else launched_place()


def rank_and_size() -> tuple[int, int]:
    """Among the processes that share the present call."""
    return _PLACE.get()[:2]


@contextmanager
def working_as(place: Place) -> Iterator[None]:
    token = _PLACE.set(place)
    try:
        yield
    finally:
        _PLACE.reset(token)
