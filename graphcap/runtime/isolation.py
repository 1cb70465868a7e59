"""Keeps a library call and the program that makes it from changing each other's state."""

import os
import random
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from graphcap.runtime.launch import Place, working_as


@contextmanager
def isolated() -> Iterator[None]:
    """Runs a block alone and under torch's default modes, then puts the process back as it was.

    `@isolated()` decorates a function. A generator needs `isolated_steps`.
    """
    with ExitStack() as stack:
        stack.callback(_set_environment, dict(os.environ))
        for context in (warnings.catch_warnings(), kept_random_state(), working_as(Place())):
            stack.enter_context(context)
        if "torch" in sys.modules:  # `prepare` and `score` are quicker for not importing it.
            _enter_default_modes(stack)
        yield


def isolated_steps[T](items: Iterable[T]) -> Iterator[T]:
    """Makes each item `isolated`. Between items, the caller's own state holds."""
    steps = iter(items)
    try:
        while True:
            with isolated():
                item = next(steps)
            yield item
    except StopIteration:
        return
    finally:
        with isolated():
            getattr(steps, "close", lambda: None)()


@contextmanager
def kept_random_state() -> Iterator[None]:
    """Of `random` and numpy, as `torch.random.fork_rng` keeps torch's."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _enter_default_modes(stack: ExitStack) -> None:
    import torch

    # Asking for a GPU's random state would start CUDA, after which the caller could not fork.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
    stack.enter_context(torch.inference_mode(False))  # Which also turns gradients on.
    for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
        stack.enter_context(torch.autocast(kind, enabled=False))
    if torch.get_default_device().type != "cpu":
        stack.enter_context(torch.device("cpu"))
    stack.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)


def _set_environment(variables: dict[str, str]) -> None:
    """Libraries set variables as they are imported."""
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())
