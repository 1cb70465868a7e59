import networkx as nx
import pytest
from graph_strategies import assert_same, assert_same_graphs, graph_lists, graphs
from hypothesis import given
from torch_geometric.data import Batch

from graphcap import SceneGraph
from graphcap.graph.edge_as_node import from_edge_as_node, to_edge_as_node
from graphcap.graph.networkx import from_networkx, to_networkx
from graphcap.graph.transforms import VIEWS, make_view
from graphcap.graph.triplets import from_triplets, to_triplets
from graphcap.graph.views import Scene

ROUND_TRIPS = {
    "triplets": lambda graph: from_triplets(to_triplets(graph)),
    "edge-as-node": lambda graph: from_edge_as_node(to_edge_as_node(graph)),
    "with attributes": lambda graph: from_edge_as_node(to_edge_as_node(graph, attributes=True)),
    "networkx": lambda graph: from_networkx(to_networkx(graph)),
}


@pytest.mark.parametrize("form", ROUND_TRIPS)
@given(graph=graphs())
def test_a_round_trip_loses_nothing(form, graph):
    assert_same(ROUND_TRIPS[form](graph), graph)


@pytest.mark.parametrize("form", ROUND_TRIPS)
@given(many=graph_lists)
def test_a_round_trip_loses_nothing_of_a_batch(form, many):
    assert_same_graphs(ROUND_TRIPS[form](Batch.from_data_list(many)), many)


@pytest.mark.parametrize("name", ["edge-as-node", "semantic", "spatial", "scene"])
@given(many=graph_lists)
def test_a_view_of_a_batch_is_the_batch_of_views(name, many):
    view = make_view(VIEWS, name, many[0], attributes=True)
    assert_same_graphs(view(Batch.from_data_list(many)), [view(graph) for graph in many])
    assert view(many[0]).names == view.names(many[0].names)


@pytest.fixture
def rider():
    boxes = [[0.25, 0, 0.5, 0.5], [0, 0.25, 1, 1]]
    return SceneGraph.from_names(["man", "horse"], [(0, "ride", 1)], boxes, [(1, "brown")])


def test_edge_as_node_puts_the_predicate_between_its_ends(rider):
    graph = to_edge_as_node(rider, attributes=True)
    assert graph.object_names() == ["man", "horse", "ride", "brown"]
    assert graph.relations() == [(0, "subject", 2), (2, "object", 1), (1, "attribute", 3)]
    assert graph.box[2].tolist() == [0, 0, 1, 1]


def test_triplets_unpack_as_in_the_paper(rider):
    boxes, objects, relations = to_triplets(rider)
    assert (len(boxes), objects.tolist(), relations.tolist()) == (2, [0, 1], [[0, 1, 0]])


def test_the_scene_view_has_both_kinds_of_edge(rider):
    assert Scene()(rider).relations() == [
        (0, "ride", 1),
        (0, "towards 270-315 degrees", 1),
        (1, "towards 90-135 degrees", 0),
    ]


def test_a_hand_made_networkx_graph_needs_only_labels():
    source = nx.DiGraph()
    source.add_nodes_from([("m", {"label": "man"}), ("h", {"label": "horse"})])
    source.add_edge("m", "h", label="ride")
    graph = from_networkx(source)
    assert (graph.object_names(), graph.relations()) == (["man", "horse"], [(0, "ride", 1)])
