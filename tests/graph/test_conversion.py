"""Graphs as people build them in PyG and networkx."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_networkx

from graphcap import GraphcapError, Labels
from graphcap.graph.conversion import as_scene_graph

TEXT = "( woman , feed , giraffe )"
EDGE, NAMES = torch.tensor([[0], [1]]), ["woman", "giraffe"]
KNOWN = Labels(("dog", "giraffe", "woman"), ("on", "feed"))


def network(node_key, edge_key, kind=nx.DiGraph):
    graph = kind()
    graph.add_nodes_from((node, {node_key: name}) for node, name in enumerate(NAMES))
    graph.add_edge(0, 1, **{edge_key: "feed"})
    return graph


def indexed(**fields):
    return Data(torch.tensor([[2], [1]]), EDGE, torch.tensor([1]), **fields)


@pytest.mark.parametrize(
    "graph",
    [
        Data(label=NAMES, edge_index=EDGE, edge_label=["feed"]),
        Data(names=np.array(NAMES), edge_index=EDGE, predicates=("feed",), y=torch.tensor([1])),
        Data(label=NAMES, edge_index=EDGE, edge_type=torch.tensor([1]), relations=["on", "feed"]),
        indexed(names=KNOWN),
        indexed(classes=list(KNOWN.objects), predicates=list(KNOWN.predicates)),
        network("label", "label"),
        network("name", "relation", nx.MultiDiGraph),
        nx.DiGraph([("woman", "giraffe_1", {"predicate": "feed"})]),
        nx.MultiDiGraph([("woman", "giraffe", "feed", {})]),
        from_networkx(network("label", "label")),
        from_networkx(network("name", "label")),
        "(Woman, feed, giraffe)",
    ],
)
def test_one_graph_in_many_forms(graph):
    assert as_scene_graph(graph).to_text() == TEXT


def test_a_batch_of_indices():
    batch = as_scene_graph(Batch.from_data_list([indexed(), indexed()]), KNOWN)
    assert [graph.to_text() for graph in batch.unbatch()] == [TEXT, TEXT]


def test_boxes_attributes_and_features_come_along():
    fields = {"width": 200, "height": 100, "image_id": 7}
    source = nx.DiGraph(**fields)
    source.add_node("woman", features=np.ones(3))
    source.add_node("giraffe", bbox=(20, 10, 100, 100), attributes="tall", features=np.ones(3))
    boxes = [[0, 0, 0, 0], [20, 10, 100, 100]]
    data = Data(torch.ones(2, 3), label=NAMES, boxes=boxes, attributes=[[], ["tall"]], **fields)
    for graph in map(as_scene_graph, (source, data)):
        assert graph.box.flatten().tolist() == pytest.approx([0, 0, 0, 0, 0.1, 0.1, 0.5, 1])
        assert (graph.attributes(), graph.image_id) == ([(1, "tall")], 7)
        assert graph.features.equal(torch.ones(2, 3))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (indexed(), "goes up to 2, and has 0 names"),
        (Data(label=NAMES, edge_index=EDGE), "1 edges, and `edge_label` for 0"),
        (Data(label=torch.tensor([1, 0]), objects=NAMES), "may name each row"),
        (Data(label=NAMES, box=torch.tensor([[0, 0, 50, 50]] * 2)), "in pixels"),
        (Data(label=NAMES, box=torch.tensor([[0.5, 0.5, 0.1, 0.1]] * 2)), "not as xywh"),
        (network("label", "label", nx.Graph), "undirected"),
        (network("label", "weight_class"), "from 0 to 1 has no predicate"),
        (network("colour", "label"), "Node 0 has no name"),
        ({"objects": NAMES}, "dict is no graph"),
    ],
)
def test_what_cannot_be_told_is_refused(graph, message):
    with pytest.raises(GraphcapError, match=message):
        as_scene_graph(graph)
