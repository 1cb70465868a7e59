"""Controls that destroy what a graph's edges say, to show whether a model uses them.

The randomness is a hash of each graph's own contents. A graph is thus damaged the same way in
every epoch, batch and process.
"""

from typing import Literal

import torch
from torch import Tensor

from graphcap.graph.indexing import rank_in_group
from graphcap.graph.scene_graph import SceneGraph
from graphcap.graph.unseen import is_seen, known_indices

Control = Literal["no-edges", "rewired", "shuffled-labels", "reversed"]

_MASK = (1 << 31) - 1


def _scramble(value: Tensor) -> Tensor:
    for _ in range(3):
        value = (value & _MASK) * 0x45D9F3B + 0x3C6EF372
        value = value ^ (value >> 16)
    return value & _MASK


def apply_control(graph: SceneGraph, control: Control, training: bool = False) -> SceneGraph:
    """`rewired` draws two new ends for each edge. `shuffled-labels` draws a new label for each,
    from all labels, since a shuffle within a graph of one or two edges would change little.

    `reversed` turns each edge around, but not in training: a model would learn to read it so.
    """
    if control == "no-edges":
        return graph.edge_subgraph(graph.edge_type[:0])
    if control == "reversed":
        return graph if training else graph.replace(edge_index=graph.edge_index.flip(0))
    batch, ptr = graph.membership()
    node_key = known_indices(graph.names.objects, graph.label)
    for corner in (graph.box * 4096).round().long().T:
        node_key = _scramble(node_key + corner)
    graph_key = torch.zeros_like(ptr).index_add_(0, batch, node_key)
    owner = batch[graph.edge_index[0]]
    first = _scramble(_scramble(graph_key[owner]) + rank_in_group(owner, owner))
    if control == "shuffled-labels":
        types = first.new_tensor(is_seen(graph.names.predicates).nonzero()[0])
        return graph.replace(edge_type=types[first % max(len(types), 1)])
    size = ptr.diff()[owner]
    subject = first % size
    target = (subject + 1 + _scramble(first) % (size - 1).clamp(min=1)) % size
    return graph.replace(edge_index=ptr[owner] + torch.stack([subject, target]))
