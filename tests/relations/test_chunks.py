"""Pairs taken in chunks give what all pairs at once give."""

import numpy as np
import pytest
import torch
from graph_strategies import NAMES, graph_lists, graphs
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcap import SceneGraph
from graphcap.graph.indexing import ordered_pairs
from graphcap.relations import interface
from graphcap.relations import run as relations
from graphcap.relations.config import RelationConfig
from graphcap.relations.highway import Steps
from graphcap.relations.objective import gold_counts
from graphcap.relations.run import MODELS, RelationRun
from graphcap.runs.folder import RunManifest

SMALL = {"hidden": 6, "pair_width": 8, "label_embedding": 4, "pixels": False}
batches = st.lists(graphs(min_nodes=2), min_size=1, max_size=3).map(SceneGraph.collate)


def new_run(name="motifnet"):
    torch.manual_seed(0)
    config = RelationConfig(model=SMALL | {"name": name}, edges={"threshold": 0, "per_pair": 2})
    run = RelationRun(config, RunManifest(task="relations"), NAMES)
    for parameter in run.model.eval().parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return run


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=5)
@given(graph=batches)
def test_logits_gradients_and_probabilities_are_the_same_in_chunks(name, monkeypatch, graph):
    run, pairs = new_run(name), ordered_pairs(graph.batch, graph.ptr)

    def results():
        logits, weights = run.model(graph, pairs, None).logits, list(run.model.parameters())
        grads = torch.autograd.grad(logits.sin().sum(), weights, materialize_grads=True)
        return logits, grads, run.predict(graph, None, refine=True)[1:]

    whole = results()
    with monkeypatch.context() as patch:
        patch.setattr(interface, "_TRAINING_PAIRS", 3)
        patch.setattr(relations, "_PAIRS_AT_ONCE", 3)
        torch.testing.assert_close(results(), whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pairs_at_once", [3, 4096])
@settings(max_examples=10)
@given(graph=batches)
def test_a_graph_keeps_its_most_confident_edges_up_to_the_limit(pairs_at_once, monkeypatch, graph):
    run = new_run()
    unlimited = run.relate(graph).to_data_list()
    with monkeypatch.context() as patch:
        patch.setattr(relations, "MAX_RELATIONS", 5)
        patch.setattr(relations, "_PAIRS_AT_ONCE", pairs_at_once)
        limited = run.relate(graph).to_data_list()
    for found, full in zip(limited, unlimited, strict=True):
        confidence = full.score[full.edge_index].prod(0) * full.edge_score
        expected = full.edge_subgraph(confidence.argsort(descending=True)[:5].sort().values)
        assert found.relations() == expected.relations()
        torch.testing.assert_close(found.edge_score, expected.edge_score)


@settings(max_examples=10)
@given(graph=batches)
def test_the_pairs_kept_for_recall_hold_each_graphs_best_triplets(monkeypatch, graph):
    run = new_run()

    def best_triplets():
        _, pairs, probabilities = run.predict(graph, None)
        confidence = graph.score[pairs].prod(0)[:, None] * probabilities[:, 1:]
        own = (confidence[graph.batch[pairs[0]] == n] for n in range(graph.num_graphs))
        return pairs.size(1), [table.flatten().topk(4).values for table in own]

    _, expected = best_triplets()
    with monkeypatch.context() as patch:
        patch.setattr(relations, "MAX_RELATIONS", 4)
        patch.setattr(relations, "_PAIRS_AT_ONCE", 3)
        count, found = best_triplets()
    assert count <= 4 * graph.num_graphs
    torch.testing.assert_close(found, expected)


def test_a_large_graph_is_a_batch_of_its_own():
    parts = new_run().affordable(np.array([5, 5, 1000, 5, 5]))
    assert [part.tolist() for part in parts] == [[0, 1], [2], [3, 4]]


def test_steps_hold_no_padding():
    steps = Steps(torch.tensor([0, 2, 2, 2, 3, 3]), torch.tensor([0, 1, 1, 4, 6]))
    assert steps.sizes == [3, 2, 1]
    assert steps.pack.tolist() == [1, 4, 0, 2, 5, 3]
    assert steps.pack[steps.mirror].tolist() == [3, 5, 0, 2, 4, 1]


@given(many=graph_lists, stride=st.integers(1, 3))
def test_gold_counts_of_any_pairs(many, stride):
    graph = SceneGraph.collate(many)
    pairs = ordered_pairs(graph.batch, graph.ptr)[:, ::stride]
    table = torch.zeros(graph.num_nodes, graph.num_nodes, 3)
    for ends, kind, count in zip(
        graph.edge_index.T, graph.edge_type, graph.edge_count, strict=True
    ):
        table[*ends, kind] += count * (kind > 0)
    assert gold_counts(graph, pairs).equal(table[*pairs])
