"""What is computed again in the backward pass, to save memory, gives the same gradients."""

import torch
from toy import TINY

from graphcap import Captioner, SceneGraph, SceneGraphDataset
from graphcap.captioning import embedding
from graphcap.encoders import gated_gcn
from graphcap.ops import pair_scores


def test_recomputing_changes_no_gradient_and_keeps_less(store, monkeypatch):
    dataset = SceneGraphDataset(store, "train")
    model = Captioner.for_dataset(
        dataset, overrides=TINY | {"view": "edge-as-node", "nodes.dropout": 0}
    )
    batch = SceneGraph.collate([dataset[index] for index in range(4)])

    def step():
        sizes = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.shape) or x, lambda x: x
        ):
            loss = model(batch)
        return sizes, (loss, *torch.autograd.grad(loss, list(model.parameters())))

    tanh = (4 * 3 * 3, TINY["decoder.attention"])  # Graphs × captions × nodes.
    kept, expected = step()
    assert tanh in kept
    monkeypatch.setattr(embedding, "_CHUNK_NODES", 2)
    monkeypatch.setattr(gated_gcn, "_HUGE_GRAPH", 0)
    monkeypatch.setattr(pair_scores, "_KEPT_PAIRS_PER_ROW", 0)
    monkeypatch.setattr(pair_scores, "_CHUNK_PAIRS", 10)
    kept, found = step()
    assert tanh not in kept
    torch.testing.assert_close(found, expected)
