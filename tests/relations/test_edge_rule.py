"""`relate` gives the edges that the plain rule picks from each graph's probabilities."""

import pytest
import torch
from graph_strategies import NAMES, graphs
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcap import SceneGraph
from graphcap.relations.config import RelationConfig
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import RunManifest


@pytest.mark.parametrize("multi_label", [False, True])
@settings(max_examples=8)
@given(many=st.lists(graphs(), min_size=1, max_size=3), threshold=st.sampled_from([0, 0.5, 0.7, 1]))
def test_a_batch_has_each_graphs_own_edges(multi_label, many, threshold):
    torch.manual_seed(0)
    model = {"hidden": 6, "pair_width": 8, "pixels": False, "multi_label": multi_label}
    config = RelationConfig(model=model, edges={"threshold": threshold, "per_pair": 1})
    run = RelationRun(config, RunManifest(task="relations"), NAMES)
    for parameter in run.model.eval().parameters():
        torch.nn.init.normal_(parameter, std=0.3)

    for graph, found in zip(many, run.relate(SceneGraph.collate(many)).unbatch(), strict=True):
        _, pairs, probabilities = run.predict(SceneGraph.collate([graph]), None)
        score, predicate = probabilities[:, 1:].max(1)
        kept = (score if multi_label else 1 - probabilities[:, 0]) >= threshold
        assert found.edge_index.equal(pairs[:, kept])
        assert found.edge_type.equal(predicate[kept] + 1)
        torch.testing.assert_close(found.edge_score, score[kept])
