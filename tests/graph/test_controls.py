import pytest
import torch
from graph_strategies import NAMES, assert_same_graphs, graph_lists
from hypothesis import given

from graphcap import SceneGraph
from graphcap.captioning.branch import Branch
from graphcap.captioning.config import CaptioningConfig

VIEWS = ["edge-as-node", "semantic", "spatial", "scene"]
CONTROLS = ["no-edges", "rewired", "shuffled-labels"]


def seen(view, control, graphs):
    nodes = {"inputs": ["labels"], "channels": 2}
    config = CaptioningConfig(view=view, control=control, nodes=nodes)
    return Branch(config, view, NAMES, 0).seen(SceneGraph.collate(graphs))


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("view", ["edge-as-node", "scene"])
@given(many=graph_lists)
def test_a_graph_is_damaged_the_same_way_in_any_batch(view, control, many):
    assert_same_graphs(seen(view, control, many), [seen(view, control, [g])[0] for g in many])


@pytest.mark.parametrize("view", VIEWS)
def test_each_control_destroys_its_own_part_of_every_view(view):
    torch.manual_seed(0)
    box, ends = torch.rand(9, 2, 2).sort(1).values.flatten(1), torch.randint(9, (2, 60))
    graph = SceneGraph(torch.arange(9) % 3, box, edge_index=ends, names=NAMES)
    intact, bare, rewired, relabelled = (seen(view, c, [graph]) for c in (None, *CONTROLS))

    def kinds(graph):
        return graph.label[9:] if view == "edge-as-node" else graph.edge_type

    assert (bare.num_nodes, bare.num_edges) == (9, 0)
    assert kinds(rewired).equal(kinds(intact)) and relabelled.edge_index.equal(intact.edge_index)
    assert (rewired.edge_index != intact.edge_index).any(0).float().mean() > 0.7
    assert (kinds(relabelled) != kinds(intact)).float().mean() > 0.5
