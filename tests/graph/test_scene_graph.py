import pickle

import pytest
import torch
from graph_strategies import assert_same, assert_same_graphs, graph_lists, graphs
from hypothesis import given
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from graphcap import GraphcapError, Labels, SceneGraph
from graphcap.graph.labels import UNKNOWN


@given(graph_lists)
def test_pyg_batches_and_unbatches_it(many):
    batch = next(iter(DataLoader(many, batch_size=len(many))))
    assert batch.num_graphs == len(many)
    assert_same_graphs(batch, many)
    assert_same_graphs(pickle.loads(pickle.dumps(batch.clone())), many)


@given(graph_lists, graph_lists)
def test_batches_join_split_and_unbatch(first, second):
    joined = SceneGraph.join([SceneGraph.collate(first), SceneGraph.collate(second)])
    shuffled = joined.edge_subgraph(joined.edge_index[0].argsort(descending=True, stable=True))
    assert_same_graphs(joined, first + second)
    assert_same_graphs(shuffled.clone(), shuffled.unbatch())
    for part, own in zip(joined.split([len(first), len(second)]), (first, second), strict=True):
        assert_same_graphs(part, own)


def test_a_field_that_the_first_graph_lacks_is_kept():
    boxed = SceneGraph.from_names(["a"], boxes=[[0, 0, 0.5, 1]], attributes=[(0, "red")])
    batch = SceneGraph.collate([SceneGraph.from_names(["b"]), boxed])
    assert batch.box.tolist() == [[0, 0, 0, 0], [0, 0, 0.5, 1]]
    assert batch.attributes() == [(1, "red")]


def test_an_empty_graph_batches_with_features_of_any_width():
    featured = SceneGraph.from_names(["a"], features=torch.ones(1, 7))
    batch = SceneGraph.collate([SceneGraph(), featured, SceneGraph()])
    assert batch.features.shape == (1, 7)
    assert [graph.num_nodes for graph in batch.to_data_list()] == [0, 1, 0]


def test_trailing_isolated_nodes_and_the_count_of_edge_types_survive():
    graph = SceneGraph.from_names(["a", "b", "c"], [(0, "on", 1), (1, "by", 0)])
    assert (graph.num_nodes, graph.num_edge_types) == (3, 2)
    assert Batch.from_data_list([graph, graph]).edge_index[0].tolist() == [0, 1, 3, 4]


def test_subgraph_is_not_misled_by_as_many_edges_as_nodes():
    relations = [(0, "x", 1), (1, "y", 2), (2, "z", 1)]
    graph = SceneGraph.from_names("abc", relations, attributes=[(2, "p"), (0, "q"), (1, "r")])
    part = graph.subgraph(torch.tensor([False, True, True]))
    assert part.object_names() == ["b", "c"]
    assert part.relations() == [(0, "y", 1), (1, "z", 0)]
    assert part.attributes() == [(1, "p"), (0, "r")]


@given(graph_lists)
def test_a_batch_with_changed_nodes_or_edges_still_unbatches(many):
    batch = Batch.from_data_list(many)
    assert_same_graphs(batch.subgraph(batch.label > 0), [g.subgraph(g.label > 0) for g in many])
    kept = batch.edge_type > 0
    for key in ("edge_index", "edge_type", "edge_score", "edge_count"):
        batch[key] = batch[key][..., kept]
    assert_same_graphs(batch, [graph.edge_subgraph(graph.edge_type > 0) for graph in many])


def test_changing_only_some_edge_fields_is_refused():
    batch = Batch.from_data_list([SceneGraph.from_names("ab", [(0, "on", 1)])] * 2)
    batch.edge_index = batch.edge_index[:, :1]
    with pytest.raises(GraphcapError, match="change them together"):
        batch.to_data_list()


@given(graphs())
def test_labels_cross_vocabularies_by_name(graph):
    names = graph.names
    other = Labels(names.objects[::-1], ("new", *names.predicates), names.attributes[::-1])
    moved = graph.relabel(other)
    assert (moved.object_names(), moved.relations()) == (graph.object_names(), graph.relations())
    assert_same(moved.relabel(names), graph)


def test_a_missing_name_becomes_unknown_or_is_refused():
    graph = SceneGraph.from_names(["cat", "yak"])
    assert graph.relabel(Labels((UNKNOWN, "cat"))).object_names() == ["cat", UNKNOWN]
    with pytest.raises(GraphcapError, match="yak"):
        graph.relabel(Labels(("cat",)))


def test_a_batch_of_mixed_vocabularies_never_reads_one_as_another():
    batch = Batch.from_data_list([SceneGraph.from_names(["cat"]), SceneGraph.from_names(["dog"])])
    with pytest.raises(GraphcapError, match="different label names"):
        batch.object_names()
    assert batch.unified().object_names() == ["cat", "dog"]


def test_pixel_boxes_and_loose_ends_are_refused():
    with pytest.raises(GraphcapError, match="divided by"):
        SceneGraph.from_names(["a"], boxes=[[0, 0, 640, 480]])
    with pytest.raises(GraphcapError, match="Node 1"):
        SceneGraph.from_names(["a"], [(0, "on", 1)])
