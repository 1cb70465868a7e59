"""Keeps a library call and the program that makes it from changing each other's state."""

import os
import random
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np
import torch

T = TypeVar("T")


@contextmanager
def isolated() -> Iterator[None]:
    """Runs a block under torch's default modes, and then puts the process back as it was.

    `@isolated()` decorates a function. A generator needs `isolated_steps`.
    """
    # Asking for a GPU's random state would start CUDA, after which the caller could not fork.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with ExitStack() as stack:
        stack.callback(_set_environment, dict(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        stack.enter_context(torch.inference_mode(False))  # Which also turns gradients on.
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        torch.set_default_dtype(torch.float32)
        yield


def isolated_steps(items: Iterable[T]) -> Iterator[T]:
    """Makes each item `isolated`. Between items, the caller's own state holds."""
    steps = iter(items)
    while True:
        with isolated():
            try:
                item = next(steps)
            except StopIteration:
                return
        yield item


def _set_environment(variables: dict[str, str]) -> None:
    """Libraries set variables as they are imported."""
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())
