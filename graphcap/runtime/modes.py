"""Modes of torch that hold for a block, and are then put back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from graphcap.runtime.isolation import kept_random_state
from graphcap.runtime.prefetch import HOST


@contextmanager
def evaluating(*modules: nn.Module) -> Iterator[None]:
    training = [part for module in modules for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def set_seed(seed: int, device: torch.device = HOST) -> None:
    """Unlike `torch.manual_seed`, it leaves other GPUs alone. Plug-ins may draw from numpy too."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(
            torch.Generator(device).manual_seed(seed).get_state(), device
        )


def random_from_torch() -> random.Random:
    """Python's generator, for many small draws, that follows torch's seed."""
    return random.Random(int(torch.randint(1 << 62, (), device="cpu")))


@contextmanager
def seeded(seed: int, device: torch.device = HOST) -> Iterator[None]:
    """Random numbers start from `seed`, and afterwards go on from where they were."""
    devices = [] if device.type == "cpu" else [device]
    with kept_random_state(), torch.random.fork_rng(devices, device_type=device.type):
        set_seed(seed, device)
        yield
