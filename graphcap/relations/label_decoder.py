"""MotifNet's object decoder, which labels the objects one after another."""

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import iou
from graphcap.graph.indexing import Padding
from graphcap.relations.highway import HighwayCell, Steps

_EMBEDDING = 100
_SAME_BOX_IOU = 0.3


class LabelDecoder(nn.Module):
    """Reads the object context and the previous label. Label 0 is the start, never predicted."""

    def __init__(self, objects: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.previous = nn.Embedding(objects, _EMBEDDING)
        self.cell = HighwayCell(hidden + _EMBEDDING, hidden, dropout)
        self.output = nn.Linear(hidden, objects)

    def forward(self, context: Tensor, steps: Steps, gold: Tensor | None = None) -> Tensor:
        """[nodes, objects] logits. It follows the `gold` labels, or else its own best guesses."""
        state, logits = self.cell.begin(steps), []
        label = torch.zeros(steps.sizes[0], dtype=torch.long, device=context.device)
        teacher = None if gold is None else gold[steps.pack].split(steps.sizes)
        for step, x in enumerate(context[steps.pack].split(steps.sizes)):
            projected = self.cell.from_input(torch.cat([x, self.previous(label[: len(x)])], dim=1))
            state = self.cell(projected, state)
            logits.append(self.output(state[0]))
            label = logits[-1][:, 1:].argmax(1) + 1 if teacher is None else teacher[step]
        return torch.cat(logits)[steps.unpack]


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
