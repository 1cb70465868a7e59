"""What a captioner attended to, word by word."""

from collections.abc import Sequence
from typing import Any

import torch

from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.model import Branch
from graphcap.decoders.search import attention_along
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.prefetch import to_device
from graphcap.text.vocabulary import END


@torch.no_grad()
def explain(model: Ensemble, graphs: Sequence[SceneGraph]) -> dict[str, Any]:
    """For one image, given as a graph per member: its caption's `words`, the `nodes` that the
    decoder read, and for each word its `weights` over them, or None without attention.

    A fused model is explained by its heaviest member, and a model of two branches by the first.
    """
    batches = [SceneGraph.collate([graph]) for graph in graphs]
    inputs = to_device(model.accept(batches, audit=False), model.device)
    words = model.search_words(inputs)
    words = words[:, : int((words != END).sum())]
    heaviest = max(range(len(inputs)), key=model.weights.__getitem__)
    run, graph = model.members[heaviest], inputs[heaviest]
    branch = run.model.branches[0]
    assert isinstance(branch, Branch)
    seen = branch.seen(graph)
    weights = attention_along(run.model.start(graph), words) if words.numel() else None
    return {
        "words": [run.words[word] for word in words[0].tolist()],
        "nodes": [
            {"label": label, "box": [round(value, 3) for value in box]}
            for label, box in zip(seen.object_names(), seen.box.tolist(), strict=True)
        ],
        "weights": None if weights is None else weights[0].double().round(decimals=3).tolist(),
    }
