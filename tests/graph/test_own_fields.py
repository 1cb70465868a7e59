"""A user's own fields follow their nodes, edges and graphs. Reading a batch never changes it."""

import pytest
import torch
from graph_strategies import graph_lists, graphs
from hypothesis import given
from torch_geometric.data import Batch
from torch_geometric.transforms import AddRandomWalkPE

from graphcap import SceneGraph
from graphcap.graph.controls import apply_control
from graphcap.graph.edge_as_node import from_edge_as_node
from graphcap.graph.pruning import Pruning, prune
from graphcap.graph.views import EdgeAsNode, Scene, Semantic, Spatial

CHANGES = {
    "semantic": Semantic(),
    "spatial": Spatial(),
    "scene": Scene(),
    "edge-as-node": EdgeAsNode(attributes=True),
    "and back": lambda graph: from_edge_as_node(EdgeAsNode()(graph)),
    "subgraph": lambda graph: graph.subgraph(graph.label > 0),
    "edge subgraph": lambda graph: graph.edge_subgraph(graph.edge_type > 0),
    "pruned": lambda graph: prune(graph, Pruning(min_score=0.3, best_predicate=True)),
    "no edges": lambda graph: apply_control(graph, "no-edges"),
}


def marked(graph, number):
    """Its own fields repeat some of the schema's, which thus tell where they belong."""
    graph.twin, graph.edge_twin = graph.features.clone(), graph.edge_score.clone()
    graph.y, graph.note = torch.tensor([number]), f"graph {number}"
    graph.graph_tokens = torch.arange(number + 1)
    return graph


@pytest.mark.parametrize("name", CHANGES)
@given(many=graph_lists)
def test_own_fields_follow_every_change_alone_and_in_a_batch(name, many):
    many, change = [marked(graph, n) for n, graph in enumerate(many)], CHANGES[name]
    for changed in (change(Batch.from_data_list(many)).to_data_list(), map(change, many)):
        for number, graph in enumerate(changed):
            assert (graph.y.tolist(), graph.note) == ([number], f"graph {number}")
            assert graph.graph_tokens.tolist() == list(range(number + 1))
            assert graph.twin.equal(graph.features)
            if name == "spatial":
                assert "edge_twin" not in graph
            elif name == "scene":
                assert graph.edge_twin.equal(graph.edge_score * (graph.edge_type < 3))
            elif name == "edge-as-node":
                scores = graph.score[graph.node_type == 1].tolist()
                assert graph.edge_twin[graph.edge_type == 0].tolist() == scores
            else:
                assert graph.edge_twin.equal(graph.edge_score)


@given(graph_lists, graph_lists)
def test_own_fields_survive_joining_and_splitting(first, second):
    many = [marked(graph, n) for n, graph in enumerate(first + second)]
    halves = SceneGraph.collate(many).split([len(first), len(second)])
    assert halves[1].y.tolist() == list(range(len(first), len(many)))
    assert SceneGraph.join(halves).note == [graph.note for graph in many]


def test_a_field_keeps_its_level_when_the_lengths_come_to_tie():
    relations = [(0, "x", 1), (1, "y", 0)]
    graph = SceneGraph.from_names("abc", relations, weight=torch.tensor([5.0, 7.0]))
    two_and_two = graph.subgraph(torch.tensor([1, 0]))
    assert two_and_two.edge_subgraph(torch.tensor([1])).weight.tolist() == [7.0]


def test_a_batch_is_not_misled_by_sums_that_tie():
    graphs = [SceneGraph.from_names(names, target=torch.ones(2)) for names in ("a", "bcd")]
    batch = SceneGraph.collate(graphs)
    assert len(batch.subgraph(batch.label > 1).target) == 4


@given(graphs(min_nodes=1))
def test_an_encoding_from_pyg_reaches_the_view(graph):
    encoded = AddRandomWalkPE(3)(graph)
    assert Spatial()(encoded).random_walk_pe.equal(encoded.random_walk_pe)


@given(graph_lists)
def test_reading_a_batch_leaves_it_as_it_was(many):
    batch = Scene()(Batch.from_data_list(many))
    before = batch.clone()
    assert [len(part) for part in (batch[:1], [batch[-1]], batch.unbatch())] == [1, 1, len(many)]
    assert all(value.equal(before[key]) for key, value in batch.fields().items())


def test_node_types_tell_objects_from_relations_and_attributes():
    graph = SceneGraph.from_names(["man", "horse"], [(0, "ride", 1)], attributes=[(1, "brown")])
    assert graph.node_type.tolist() == [0, 0]
    assert EdgeAsNode(attributes=True)(graph).node_type.tolist() == [0, 0, 1, 2]
