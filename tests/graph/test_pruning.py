import torch
from graph_strategies import assert_same, assert_same_graphs, graph_lists
from hypothesis import given
from torch_geometric.data import Batch

from graphcap import SceneGraph
from graphcap.graph.pruning import Pruning, prune

MOZES = Pruning(min_score=0.4, best_predicate=True, merge_duplicates=True, max_objects=2)
OBJECTS = ["man", "horse", "man", "hat", "ghost"]
RELATIONS = [(0, "ride", 1), (0, "near", 1), (2, "ride", 1), (2, "by", 0), (0, "wear", 3)]


def test_mozes_pruning():
    scores = {
        "score": torch.tensor([0.8, 0.7, 0.9, 0.5, 0.1]),
        "edge_score": torch.tensor([0.9, 0.2, 0.5, 0.9, 0.9]),
    }
    graph = prune(SceneGraph.from_names(OBJECTS, RELATIONS, **scores), MOZES)
    assert graph.object_names() == ["horse", "man"]
    assert graph.relations() == [(1, "ride", 0)]


def test_a_gold_graph_passes_whole_even_beside_a_predicted_one():
    gold = SceneGraph.from_names(OBJECTS, RELATIONS)
    guess = gold.replace(score=torch.full((5,), 0.5))
    assert_same(prune(Batch.from_data_list([guess, gold]), MOZES)[1], gold)


def test_gold_objects_with_predicted_edges_are_not_merged():
    graph = prune(SceneGraph.from_names(OBJECTS, RELATIONS, edge_score=torch.rand(5)), MOZES)
    assert (graph.object_names(), graph.num_edges) == (OBJECTS, 4)


@given(graph_lists)
def test_a_batch_is_pruned_as_its_graphs_are(many):
    pruning = MOZES.model_copy(update={"max_relations": 1})
    expected = [prune(graph, pruning) for graph in many]
    assert_same_graphs(prune(Batch.from_data_list(many), pruning), expected)
