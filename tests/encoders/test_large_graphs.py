"""A batch costs what its graphs cost alone."""

import pytest
import torch
from device_doubles import Costs
from graph_strategies import NAMES
from hypothesis import given
from hypothesis import strategies as st

from graphcap import GraphcapError, SceneGraph
from graphcap.encoders import gated_gcn, graph_transformer, pyg
from graphcap.encoders.pair_blocks import plan_blocks
from graphcap.encoders.registry import EncoderConfig
from graphcap.graph import spatial

CHANNELS = 64
ENCODERS = ["gat", "gated-gcn", "graph-transformer", "pyg:GATv2Conv"]


def scene(*sizes):
    torch.manual_seed(0)
    boxes = (torch.rand(size, 2, 2).sort(1).values.flatten(1) for size in sizes)
    graphs = [SceneGraph(torch.zeros(len(box), dtype=int), box, names=NAMES) for box in boxes]
    return spatial.spatial_graph(SceneGraph.collate(graphs))


def encode(name, graph):
    encoder = EncoderConfig.build(EncoderConfig(name=name), CHANNELS, graph.num_edge_types)
    return encoder(torch.randn(graph.num_nodes, CHANNELS, requires_grad=True), graph)


def bytes_kept_for_backward(name, graph):
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        encode(name, graph)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())


@pytest.mark.parametrize("name", ENCODERS)
def test_a_large_graph_pads_no_other_and_keeps_no_vector_for_each_pair(name, monkeypatch):
    monkeypatch.setattr(graph_transformer, "_BLOCK_PAIRS", 2000)
    monkeypatch.setattr(gated_gcn, "_LARGE_TABLE", 100_000)
    monkeypatch.setattr(pyg, "_CHUNK_EDGES", 8000)
    large, small, together = (
        bytes_kept_for_backward(name, scene(*sizes))
        for sizes in ([150], [3] * 20, [3] * 10 + [150] + [3] * 10)
    )
    assert large < 150**2 * CHANNELS * 4
    assert together < 1.5 * (large + small)


@given(sizes=st.lists(st.integers(0, 40), min_size=1, max_size=12), most=st.integers(40, 2000))
def test_blocks_are_bounded_and_hold_each_node_once(sizes, most):
    blocks, nodes = list(plan_blocks(sizes, most)), range(sum(sizes))
    assert [node for block in blocks for node in nodes[block.rows]] == list(nodes)
    width_of = [size for size in sizes for _ in range(size)]
    for graphs, rows, columns in blocks:
        assert sum(width_of[rows]) <= most
        assert len(nodes[rows]) * max(sizes[graphs]) <= 8 * (most + 1)
        assert (columns.start, columns.stop) == (
            sum(sizes[: graphs.start]),
            sum(sizes[: graphs.stop]),
        )


@pytest.mark.parametrize("name", ENCODERS)
def test_a_gpu_stalls_no_more_for_many_graphs_than_for_two(name, as_on_a_gpu):
    def stalls(graph):
        with Costs() as costs:
            encode(name, graph).sum().backward()
        return costs.stalls

    assert stalls(scene(3, 9)) == stalls(scene(*[3, 9] * 20))


def test_spatial_edges_are_the_same_in_chunks(monkeypatch):
    whole = scene(5, 0, 7).relations()
    monkeypatch.setattr(spatial, "_CHUNK_PAIRS", 4)
    assert scene(5, 0, 7).relations() == whole


def test_the_graph_transformer_refuses_a_graph_that_would_take_hours():
    graph = SceneGraph.collate([SceneGraph(torch.zeros(10_001, dtype=int), names=NAMES)])
    with pytest.raises(GraphcapError, match=r"10,001\. Use --set view=semantic"):
        encode("graph-transformer", graph)
