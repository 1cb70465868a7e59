"""What keeps a fast path invisible to hooks and to gradients of gradients."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_modules

from graphcap.ops.products import Linear

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def must_be_called(layer: nn.Module) -> bool:
    """Whether a layer has hooks or was wrapped, so that its weight alone does not stand for it."""
    return type(layer) not in (Linear, nn.Linear, nn.Embedding) or any(
        getattr(layer, hooks) or getattr(torch_modules, f"_global{hooks}") for hooks in _HOOKS
    )


def plain_gradients(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor
) -> list[Tensor | None]:
    """A backward pass that can be differentiated in turn, for `create_graph=True`."""
    inputs = [x.view_as(x) for x in inputs]  # Else a path from one to another would count twice.
    wanted = [x for x in inputs if x.requires_grad]
    found = iter(torch.autograd.grad(function(*inputs), wanted, grad, create_graph=True))
    return [next(found) if x.requires_grad else None for x in inputs]
