"""Work on pairs or edges, a bounded number at a time."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from graphcap.runtime.devices import is_asynchronous


def chunk_size(on_a_cpu: int, device: torch.device) -> int:
    """A GPU pays for each launch, so it takes larger chunks."""
    return on_a_cpu * (16 if is_asynchronous(device) else 1)


def map_chunks[T](function: Callable[[T], Tensor], chunks: Sequence[T], *, keep: int) -> Tensor:
    """The concatenated results of `function` on each chunk.

    Up to `keep` chunks, enough for an ordinary batch, keep their activations. If there are more,
    each is computed again in the backward pass, so that memory does not grow with their number.
    """
    if len(chunks) > keep and torch.is_grad_enabled():
        function = partial(checkpoint, function, use_reentrant=False)
    return function(chunks[0]) if len(chunks) == 1 else torch.cat(list(map(function, chunks)))
