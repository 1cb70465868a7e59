"""What an encoder is given, and what it may return."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.modes import evaluating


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

    It is spared what many of PyG's layers cannot take: graphs without nodes, a single node to
    train a batch norm on and, unless it sets `mixed_precision = True`, autocast.
    """
    if not len(x):
        return Encoded(x)
    present = None
    if not getattr(encoder, "takes_empty_graphs", False) and not graph.ptr.diff().all():
        present = graph.ptr.diff().nonzero().flatten()
        graph = SceneGraph.collate(graph.unbatch(present.tolist()))
    norms = [m for m in encoder.modules() if len(x) == 1 and hasattr(m, "running_mean")]
    with evaluating(*norms):
        if getattr(encoder, "mixed_precision", False):
            result = encoder(x, graph)
        else:
            with torch.autocast(x.device.type, enabled=False):
                result = encoder(x.to(graph.box.dtype), graph)
    encoded = result if isinstance(result, Encoded) else Encoded(result)
    _check(encoded, x, graph.num_graphs, type(encoder).__name__)
    if present is None or encoded.batch is None:
        return encoded
    return encoded._replace(batch=present[encoded.batch])


def _check(encoded: Encoded, x: Tensor, graphs: int, name: str) -> None:
    rows, batch, loss = encoded
    shape = (len(x if batch is None else batch), x.size(1))
    if not isinstance(rows, Tensor) or rows.shape != shape:
        found = tuple(rows.shape) if isinstance(rows, Tensor) else type(rows).__name__
        raise GraphcapError(
            f"{name} returned {found}, not {shape}. Return [nodes, channels], or "
            "graphcap.Encoded(rows, batch=the graph of each row)."
        )
    if batch is not None and not (
        batch.dtype == torch.long and batch.dim() == 1 and ((batch >= 0) & (batch < graphs)).all()
    ):
        raise GraphcapError(f"{name}'s `batch` must be [rows] of torch.long, from 0 to graphs - 1.")
    if loss is not None and not (isinstance(loss, Tensor) and loss.numel() == 1):
        raise GraphcapError(f"{name}'s `loss` must be a tensor of one number. Take its mean.")
