"""The features of a pair, and the network over them, against their plain equations."""

import math

import pytest
import torch
import torch.nn.functional as F

from graphcap import SceneGraph
from graphcap.graph.geometry import pair_features
from graphcap.graph.indexing import ordered_pairs
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.union import LayoutUnion


def random_boxes(count):
    corners = torch.rand(count, 2, 2, generator=torch.Generator().manual_seed(0))
    return corners.sort(dim=1).values.flatten(1)


def plain_features(a, b):
    def sides(low, high):
        return [max(high[axis] - low[axis], 1e-3) for axis in (0, 1)]

    def own(box):
        w, h = sides(box, box[2:])
        logs = math.log(w) + 2, math.log(h) + 2
        return [*(4 * c - 2 for c in box), 4 * w - 1, 4 * h - 1, *logs, 4 * math.sqrt(w * h) - 1]

    size_a, size_b, axes = sides(a, a[2:]), sides(b, b[2:]), (0, 1)
    offset = [(b[k] + b[k + 2] - a[k] - a[k + 2]) / 2 for k in axes]
    extent = sides([*map(min, a[:2], b[:2])], [*map(max, a[2:], b[2:])])
    shared = math.prod(max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]), 0) for k in axes)
    either = sum((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)) - shared
    wholes = max(either, 1e-12), math.prod(size_a), math.prod(size_b)
    return [
        *own(a),
        *own(b),
        *(math.asinh(offset[k] / size[k]) for size in (size_a, size_b) for k in axes),
        *(math.log(size_b[k] / size_a[k]) for k in axes),
        *(2 * (b[k] - a[k]) / extent[k % 2] for k in range(4)),
        *(math.asinh(8 * (abs(offset[k]) - (size_a[k] + size_b[k]) / 2)) for k in axes),
        *(3 * shared / whole - 1 for whole in wholes),
    ]


def test_pair_features_of_any_shape_follow_their_definition():
    boxes = torch.cat([random_boxes(4), torch.tensor([[0.0, 0, 0, 0], [0.999, 0.999, 1, 1]])])
    expected = [[plain_features(a, b) for b in boxes.tolist()] for a in boxes.tolist()]
    found = pair_features(*torch.broadcast_tensors(boxes[:, None], boxes))
    torch.testing.assert_close(found, torch.tensor(expected))


@pytest.mark.parametrize("with_grad", [False, True])
def test_the_layout_union_follows_its_equation_on_many_pairs(with_grad):
    torch.manual_seed(0)
    union = LayoutUnion(RelationModelConfig(pair_width=256), objects=5)
    graph = SceneGraph.collate([SceneGraph(torch.randint(5, (65,)), random_boxes(65))])
    pairs, weights = ordered_pairs(graph.batch, graph.ptr), dict(union.named_parameters())

    def linear(name, x):
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    s, o = union.subject(graph.label[pairs[0]]), union.object(graph.label[pairs[1]])
    where = linear("geometry.2", F.gelu(linear("geometry.0", pair_features(*graph.box[pairs]))))
    expected = F.gelu(linear("joint.2", F.gelu(s + o + s * o + where)))
    with torch.set_grad_enabled(with_grad):
        found = union(graph, pairs, None)
    torch.testing.assert_close(found, expected)
    if with_grad:
        grads = (torch.autograd.grad(y.mean(), [*weights.values()]) for y in (found, expected))
        torch.testing.assert_close(*grads)
