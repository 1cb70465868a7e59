"""What an encoder is given, and what it may return."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError


class Encoded(NamedTuple):
    """An encoder's result, where it is more than a row for each node.

    Attributes:
        rows: [rows, channels], all that the decoder reads: any number, in any order.
        batch: [rows], the graph of each. By default the rows are the nodes.
        loss: A scalar that is added to the mean loss per token.
    """

    rows: Tensor
    batch: Tensor | None = None
    loss: Tensor | None = None


def run_encoder(encoder: nn.Module, x: Tensor, graph: SceneGraph) -> Encoded:
    """Calls any encoder on [nodes, channels], and checks its result.

    It is spared what many of PyG's layers cannot take: graphs without nodes, a single row to
    train a batch norm on and, unless it sets `mixed_precision = True`, autocast.
    """
    if not len(x):
        return Encoded(x)
    present = None
    if not getattr(encoder, "takes_empty_graphs", False) and not graph.ptr.diff().all():
        present = graph.ptr.diff().nonzero().flatten()
        graph = SceneGraph.collate(graph.unbatch(present.tolist()))
    with _guarded_batch_norms(encoder):  # The copies are the encoder's to change.
        if getattr(encoder, "mixed_precision", False):
            result = encoder(x, copy(graph))
        else:
            with torch.autocast(x.device.type, enabled=False):
                result = encoder(x.to(graph.box.dtype, copy=True), copy(graph))
    rows, batch, loss = result if isinstance(result, Encoded) else Encoded(result)
    if batch is graph.batch:
        batch = None
    if not isinstance(loss, Tensor) and loss == 0:  # Such as a sum of no terms.
        loss = None
    _check(Encoded(rows, batch, loss), x, graph.num_graphs, type(encoder).__name__)
    return Encoded(rows, batch if present is None or batch is None else present[batch], loss)


@contextmanager
def _guarded_batch_norms(encoder: nn.Module) -> Iterator[None]:
    """One that gets a single row, be it a node, an edge or a graph, uses its running statistics."""

    def guard(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        norm.training = all(x.numel() > x.size(1) for x in inputs)

    with ExitStack() as stack:
        for norm in encoder.modules():
            if isinstance(norm, _BatchNorm) and norm.training:
                stack.enter_context(norm.register_forward_pre_hook(guard))
                stack.callback(norm.train)
        yield


def _check(encoded: Encoded, x: Tensor, graphs: int, name: str) -> None:
    rows, batch, loss = encoded
    if batch is not None and not (
        isinstance(batch, Tensor)
        and (batch.dtype, batch.dim()) == (torch.long, 1)
        and ((batch >= 0) & (batch < graphs)).all()
    ):
        raise GraphcapError(f"{name}'s `batch` must be [rows] of torch.long, from 0 to graphs - 1.")
    shape = (len(x if batch is None else batch), x.size(1))
    if not isinstance(rows, Tensor) or rows.shape != shape:
        found = tuple(rows.shape) if isinstance(rows, Tensor) else type(rows).__name__
        raise GraphcapError(
            f"{name} returned {found}, not {shape}. Return [nodes, channels], or "
            "graphcap.Encoded(rows, batch=the graph of each row)."
        )
    if loss is not None and not (isinstance(loss, Tensor) and loss.numel() == 1):
        raise GraphcapError(f"{name}'s `loss` must be a tensor of one number. Take its mean.")
