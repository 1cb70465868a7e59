"""MotifNet's object decoder, which labels the objects one after another."""

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import iou
from graphcap.graph.indexing import Padding
from graphcap.relations.highway import HighwayCell

_EMBEDDING = 100
_SAME_BOX_IOU = 0.3


class LabelDecoder(nn.Module):
    """Reads the object context and the previous label. Label 0 is the start, never predicted."""

    def __init__(self, objects: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.previous = nn.Embedding(objects, _EMBEDDING)
        self.cell = HighwayCell(hidden + _EMBEDDING, hidden, dropout)
        self.output = nn.Linear(hidden, objects)

    def forward(self, context: Tensor, padding: Padding, gold: Tensor | None = None) -> Tensor:
        """[nodes, objects] logits. It follows the `gold` labels, or else its own best guesses."""
        hidden, cell, mask = self.cell.begin(padding.graphs)
        label = torch.zeros(padding.graphs, dtype=torch.long, device=context.device)
        teacher = None if gold is None else padding.pad(gold)
        logits = []
        for step, x in enumerate(padding.pad(context).unbind(1)):
            projected = self.cell.from_input(torch.cat([x, self.previous(label)], dim=1))
            hidden, cell = self.cell(projected, hidden, cell, mask)
            logits.append(self.output(hidden))
            label = logits[-1][:, 1:].argmax(1) + 1 if teacher is None else teacher[:, step]
        return padding.unpad(torch.stack(logits, dim=1))


def label_nms(probabilities: Tensor, box: Tensor, padding: Padding) -> Tensor:
    """[nodes] labels: fixes the likeliest (box, label) in turn, and denies that label to the boxes
    that overlap it. Boxes are relabelled, not removed.
    """
    left, box = padding.pad(probabilities).clone(), padding.pad(box)
    real = padding.pad(torch.ones_like(probabilities[:, 0], dtype=torch.bool))
    left[..., 0] = -1
    left.masked_fill_(~real[..., None], -1)
    close = iou(box[:, :, None], box[:, None]) >= _SAME_BOX_IOU
    labels = torch.zeros_like(real, dtype=torch.long)
    graph = torch.arange(padding.graphs, device=box.device)
    for _ in range(padding.width):
        best, place = left.flatten(1).max(1)
        node, label = place // left.size(2), place % left.size(2)
        labels[graph, node] = torch.where(best >= 0, label, labels[graph, node])
        column = left[graph, :, label]
        left[graph, :, label] = torch.where(close[graph, node], column.clamp(max=0), column)
        left.flatten(0, 1).index_fill_(0, graph * padding.width + node, -1)
    return padding.unpad(labels)
