"""How the built-in encoders read the text of the edges' labels."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch


@dataclass(frozen=True)
class EdgeLabels:
    """A batch's edge labels, each once, as `graph.edge_labels`. It spares a vector for each edge.

    Attributes:
        vectors: [labels, width], embedded from their text.
        edge_type: [labels], the type of each. All that were not seen in training share one.
        row: [edges], each edge's label.
    """

    vectors: Tensor
    edge_type: Tensor
    row: Tensor


def edge_labels(graph: Batch) -> EdgeLabels | None:
    """A batch that was collated again holds them once for each graph."""
    labels = getattr(graph, "edge_labels", None)
    return labels[0] if isinstance(labels, list) else labels


def directed_labels(graph: Batch, own: nn.Embedding, directions: int = 2) -> tuple[Tensor, Tensor]:
    """A table of vectors, and the row of each edge and then of each edge backwards.

    `own` has a vector for each type in each direction, to which that of the text is added.
    """
    types, backwards = own.num_embeddings // directions, range(directions)
    if (text := edge_labels(graph)) is None:
        every = torch.arange(own.num_embeddings, device=graph.edge_type.device)
        return own(every), torch.cat([graph.edge_type + way * types for way in backwards])
    table = own(torch.cat([text.edge_type + way * types for way in backwards]))
    table = table + torch.cat(text.vectors.chunk(directions, dim=1))
    return table, torch.cat([text.row + way * len(text.vectors) for way in backwards])


@runtime_checkable
class ReadsEdgeLabels(Protocol):
    def expect_edge_labels(self) -> int:
        """Says that graphs will have `edge_labels`, and returns the width wanted of them, or 0.

        The encoder's own vectors for the types then start at zero, and only correct the text's.
        """
