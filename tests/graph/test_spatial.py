import math
from fractions import Fraction

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcap import SceneGraph
from graphcap.graph.spatial import spatial_class, spatial_graph

GRID = 10  # Coarse, so that shared borders, equal centres and diagonals are common.
sides = st.lists(st.integers(0, GRID), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.tuples(sides, sides).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1]))


def plain_class(a, b):
    def contains(p, q):
        return p[0] <= q[0] and p[1] <= q[1] and p[2] >= q[2] and p[3] >= q[3]

    def area(x0, y0, x1, y1):
        return max(x1 - x0, 0) * max(y1 - y0, 0)

    if a == b:
        return 3
    if contains(a, b) or contains(b, a):
        return 1 if contains(a, b) else 2
    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    right, up = b[0] + b[2] - a[0] - a[2], a[1] + a[3] - b[1] - b[3]
    if 2 * shared > area(*a) + area(*b) - shared or right == up == 0:
        return 3
    if Fraction(right**2 + up**2, 4 * GRID**2) >= Fraction(1, 2):
        return 0
    angle = round(math.degrees(math.atan2(up, right)), 9) % 360 or 360
    return math.ceil(angle / 45) + 3


def class_of(a, b):
    return spatial_class(torch.tensor(a) / GRID, torch.tensor(b) / GRID).item()


@settings(max_examples=1000)
@given(boxes, boxes)
def test_classes_follow_the_definition(a, b):
    assert class_of(a, b) == plain_class(a, b)


@pytest.mark.parametrize(
    ("right", "up", "expected"),
    [
        (2, 2, 4),
        (0, 2, 5),
        (-2, 2, 6),
        (-2, 0, 7),
        (-2, -2, 8),
        (0, -2, 9),
        (2, -2, 10),
        (2, 0, 11),
    ],
)
def test_a_border_direction_closes_its_octant_and_the_reverse_is_opposite(right, up, expected):
    a, b = (4, 4, 5, 5), (4 + right, 4 - up, 5 + right, 5 - up)
    assert class_of(a, b) == expected
    assert class_of(b, a) == expected % 8 + 4


def test_nodes_without_boxes_get_no_spatial_edges():
    assert spatial_graph(SceneGraph.from_names(["a", "b"])).num_edges == 0
