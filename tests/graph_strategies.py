"""Random scene graphs for property tests."""

import torch
from hypothesis import strategies as st

from graphcap import Labels, SceneGraph
from graphcap.graph.scene_graph import FIELDS

# "light" is an object and an attribute, as in Visual Genome.
NAMES = Labels(("cat", "light", "mat", "unused"), ("on", "near", "has"), ("light", "red"))


@st.composite
def graphs(draw, min_nodes=0):
    nodes = draw(st.integers(min_nodes, 5))
    edges, attributes = (draw(st.integers(0, most if nodes else 0)) for most in (6, 3))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10**6)))

    def integers(high, *shape):
        return torch.randint(max(high, 1), shape, generator=generator)

    corner = integers(5, nodes, 2)
    return SceneGraph(
        label=integers(3, nodes),
        box=torch.cat([corner, corner + 1 + integers(5, nodes, 2)], 1) / 10,
        score=torch.rand(nodes, generator=generator),
        features=torch.randn(nodes, 3, generator=generator),
        edge_index=integers(nodes, 2, edges),
        edge_type=integers(3, edges),
        edge_score=torch.rand(edges, generator=generator),
        edge_count=1 + integers(3, edges),
        attribute_node=integers(nodes, attributes).sort().values,
        attribute_type=integers(2, attributes),
        attribute_score=torch.rand(1, generator=generator).repeat(attributes),
        names=NAMES,
    )


graph_lists = st.lists(graphs(), min_size=1, max_size=4)


def assert_same(actual, expected):
    assert actual.names == expected.names
    assert actual.num_nodes == expected.num_nodes
    for key in FIELDS:
        torch.testing.assert_close(actual[key], expected[key], rtol=0, atol=0, msg=key)


def assert_same_graphs(batch, expected):
    for actual, wanted in zip(batch.to_data_list(), expected, strict=True):
        assert_same(actual, wanted)
