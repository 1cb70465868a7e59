"""What a captioner attended to, word by word."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from graphcap.captioning.ensemble import Ensemble
from graphcap.decoders.search import attention_along
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.prefetch import to_device


@torch.no_grad()
def explain(model: Ensemble, graphs: Sequence[SceneGraph]) -> dict[str, Any]:
    """For one image, given as a graph per member: its caption's `words`, the `nodes` that the
    decoder read, and for each word its `weights` over them, or None if the decoder does not
    attend or the encoder's rows are not the nodes.

    A fused model is explained by its heaviest member, and a model of two branches by the first.
    """
    inputs, (start, end, _) = model.accept(graphs, audit=False), model.vocabulary.special
    tokens = model.beam_search(inputs).tokens[:, 0]
    tokens = tokens[:, : int((tokens != end).sum())]
    heaviest = max(range(len(inputs)), key=model.weights.__getitem__)
    run, graph = model.members[heaviest], to_device(inputs[heaviest], model.device)
    seen, encoded, _ = run.branches[0](graph)
    weights = None
    if tokens.numel() and encoded.batch is None:
        weights = attention_along(run.start(graph), F.pad(tokens[:, :-1], (1, 0), value=start))
    spans = model.vocabulary.spans(tokens[0].tolist())
    if weights is not None:  # A word's weights are the mean of its pieces'.
        pieces = weights[0].double().split([length for _, length in spans])
        weights = torch.stack([own.mean(0) for own in pieces])
    return {
        "words": [word for word, _ in spans],
        "nodes": [
            {"label": label, "box": [round(value, 3) for value in box]}
            for label, box in zip(seen.object_names(), seen.box.tolist(), strict=True)
        ],
        "weights": None if weights is None else weights.round(decimals=3).tolist(),
    }
