"""Finds the detections that repeat a more confident one. docs/vision.md has the measurements."""

import torch
from torch import Tensor

from graphcap.graph.geometry import area, iou, overlap, union
from graphcap.graph.indexing import ordered_pairs
from graphcap.graph.scene_graph import SceneGraph

_SAME_LABEL_IOU, _OTHER_LABEL_IOU, _PART_IOU = 0.7, 0.85, 0.25
_INSIDE, _SAME_SIDE, _SURE = 0.8, 0.05, 0.95


def duplicates(graph: SceneGraph) -> Tensor:
    """[nodes]: a mask of the duplicates in a batch whose graphs are in order of falling score."""
    pairs = ordered_pairs(graph.batch, graph.ptr)
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, iou(*graph.box[pairs]) > _PART_IOU]
    first, second = pairs[:, _repeats(graph, pairs)]
    # Only a kept detection removes another. This fixed point is the greedy result (Cluster-NMS).
    mask = torch.zeros_like(graph.label, dtype=torch.bool)
    while not mask.equal(new := torch.zeros_like(mask).index_fill_(0, second[~mask[first]], True)):
        mask = new
    return mask


def _repeats(graph: SceneGraph, pairs: Tensor) -> Tensor:
    """[pairs]: whether the second, less confident detection shows the object of the first."""
    (a, b), (label_a, label_b) = graph.box[pairs], graph.label[pairs]
    same_label, unsure, fit = label_a == label_b, graph.score[pairs[1]] < _SURE, iou(a, b)
    nested = overlap(a, b) > _INSIDE * area(a).minimum(area(b))
    # A part ends where its whole does. A child before an adult shares only the ground.
    both = union(a, b)
    extent = (both[:, 2:] - both[:, :2]).repeat(1, 2)
    part = nested & (((a - b).abs() < _SAME_SIDE * extent).sum(1) >= 2)
    return torch.where(
        same_label, (fit > _SAME_LABEL_IOU) | (part & unsure), (fit > _OTHER_LABEL_IOU) & unsure
    )
