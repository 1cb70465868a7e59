"""From a concept model's probabilities to a graph of few and likely facts."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from graphcap.concepts.config import Thresholds
from graphcap.concepts.model import ConceptModel, Scene, Sight
from graphcap.concepts.targets import PAIRED_MEMBERS
from graphcap.graph.geometry import area
from graphcap.graph.indexing import ordered_pairs, rank_in_group
from graphcap.graph.scene_graph import SceneGraph, with_zero_rows
from graphcap.parsing.things import is_amount

Keep = Literal["likely", "objects", "labels"]
"""Of the given objects: those that a caption may name, all, or all with their labels too."""

_MOST_CONFIDENT = 0.99  # A score of 1 marks what a person gave.
_PAIRED_OBJECTS = 24


def confidence(probability: Tensor) -> Tensor:
    """That at least one of three people would say it."""
    return (1 - (1 - probability) ** 3).clamp(max=_MOST_CONFIDENT)


def enriched(
    model: ConceptModel,
    given: SceneGraph,
    sight: Sight,
    thresholds: Thresholds,
    keep: Keep,
) -> SceneGraph:
    """A batch with the model's objects, names, attributes and relations, besides its own.

    `given` has names that begin with the model's, and `sight` has its nodes.
    """
    judged = model.is_class[sight.kind] & (area(given.box) > 0)
    sight = sight._replace(box=sight.box * judged[:, None])  # It has never seen such a box.
    scene = model.look(sight)
    graph, sight, states, judged = _with_objects(scene, given, sight, judged, thresholds, keep)
    name_logits, attribute_logits = scene.descriptions(sight, states)
    likelihood, name = name_logits.softmax(1).max(1)
    renamed = judged & (graph.label == sight.kind) & (likelihood >= thresholds.name)
    graph = graph.replace(label=name.where(renamed, graph.label))
    scores = confidence(attribute_logits.sigmoid())
    scores *= ~(_in_a_group(sight)[:, None] & _amounts(graph.names.attributes, scores))
    graph = _with_attributes(graph, sight, scores, thresholds)
    return _with_relations(graph, scene, sight, states, thresholds)


def _in_a_group(sight: Sight) -> Tensor:
    """[nodes]: whether its image has others of its kind, which then count themselves."""
    _, group, sizes = ((sight.image << 32) + sight.kind).unique(
        return_inverse=True, return_counts=True
    )
    return sizes[group] > 1


def _amounts(attributes: Sequence[str], scores: Tensor) -> Tensor:
    """For each column of `scores`, whether it is a count."""
    return scores.new_tensor(list(map(is_amount, attributes[: scores.size(1)]))).bool()


def _with_objects(
    scene: Scene,
    given: SceneGraph,
    sight: Sight,
    judged: Tensor,
    thresholds: Thresholds,
    keep: Keep,
) -> tuple[SceneGraph, Sight, Tensor, Tensor]:
    """The graph and its sight, the nodes' states, and whether each may get another name."""
    states, score, kept = scene.states(sight), given.score, torch.ones_like(judged)
    if keep == "likely":
        score = score * confidence(scene.said(states).sigmoid()).where(judged, 1)
        kept = ~judged | (score >= thresholds.object)
    kinds, labels = confidence(scene.kinds().sigmoid()), torch.arange(len(scene.model.kind))
    kinds *= (scene.model.kind == labels.to(kinds.device)) & (scene.model.kind > 0)
    kinds[sight.image[kept], sight.kind[kept]] = 0
    is_empty = sight.image[kept].bincount(minlength=len(kinds)) == 0
    least = kinds.amax(1).clamp(max=thresholds.object).where(is_empty, thresholds.object)
    image, kind = (kinds >= least[:, None].clamp(min=1e-6)).nonzero().T
    added = Sight(*sight[:2], image, kind, sight.box.new_zeros(len(kind), 4), sight.photo[image])

    features = given.features if given.features.dim() > 1 else given.box[:, :0]
    rows = {"box": given.box, "features": features}
    fields = {k: with_zero_rows(v, len(kind)) for k, v in (rows | given.extras("node")).items()}
    fields |= {"label": torch.cat([given.label, kind])}
    fields |= {"score": torch.cat([score, kinds[image, kind]])}
    # All new nodes go to the last graph for a moment, and `subgraph` sorts them into their own.
    graph = given.replace(None, torch.cat([given.ptr[:-1], given.ptr[-1:] + len(kind)]), **fields)
    graph.batch, is_new = torch.cat([sight.image, image]), torch.ones_like(kind, dtype=torch.bool)
    order = graph.score.argsort(descending=True, stable=True)
    order = order if keep == "likely" else torch.arange(len(order), device=order.device)
    order = order[torch.cat([kept, is_new])[order]]
    order = order[graph.batch[order].argsort(stable=True)]
    sight = Sight(*sight[:2], *map(torch.cat, zip(sight[2:], added[2:], strict=True)))
    states = torch.cat([states, scene.states(added)])
    may_rename = torch.cat([judged & (keep != "labels"), is_new])
    return graph.subgraph(order), sight.select(order), states[order], may_rename[order]


def _with_attributes(
    graph: SceneGraph, sight: Sight, scores: Tensor, thresholds: Thresholds
) -> SceneGraph:
    """Only objects that have no attribute yet get any."""
    scores[:, 0] = scores[sight.kind == 0] = scores[graph.attribute_node] = -1
    likely = (scores * graph.score[:, None] >= thresholds.attribute) & (scores > 0)
    node, attribute = likely.nonzero().T
    return graph.replace(
        attribute_node=torch.cat([graph.attribute_node, node]),
        attribute_type=torch.cat([graph.attribute_type, attribute]),
        attribute_score=torch.cat([graph.attribute_score, scores[node, attribute]]),
    )


def _with_relations(
    graph: SceneGraph, scene: Scene, sight: Sight, states: Tensor, thresholds: Thresholds
) -> SceneGraph:
    """One for a pair of objects, and one from a subject to each kind: a rider has one horse."""
    if scene.model.sizes[2] == 1:
        return graph
    nodes, kinds = graph.num_nodes, len(scene.model.kind)
    is_paired = rank_in_group(sight.image * kinds + sight.kind, graph.score) < PAIRED_MEMBERS
    is_paired &= rank_in_group(sight.image, graph.score * is_paired) < _PAIRED_OBJECTS
    (chosen,) = (is_paired & (sight.kind > 0)).nonzero().T
    batch = sight.image[chosen]
    ptr = torch.searchsorted(batch, torch.arange(len(graph.ptr), device=batch.device))
    pairs = chosen[ordered_pairs(batch, ptr)]
    pairs = pairs[:, graph.score[pairs].prod(0) >= thresholds.relation]

    def unordered(pairs: Tensor) -> Tensor:
        return pairs.amin(0) * nodes + pairs.amax(0)

    probability, predicate = scene.predicates(sight, states, pairs).softmax(1)[:, 1:].max(1)
    score = confidence(probability)
    whole = score * graph.score[pairs].prod(0)
    kept = (whole >= thresholds.relation) & (rank_in_group(unordered(pairs), probability) == 0)
    kept &= ~torch.isin(unordered(pairs), unordered(graph.edge_index))
    kept &= rank_in_group(pairs[0] * kinds + sight.kind[pairs[1]], probability * kept) == 0
    added = int(kept.sum())
    extras: dict[str, Any] = {k: with_zero_rows(v, added) for k, v in graph.extras("edge").items()}
    return graph.replace(
        edge_index=torch.cat([graph.edge_index, pairs[:, kept]], dim=1),
        edge_type=torch.cat([graph.edge_type, predicate[kept] + 1]),
        edge_score=torch.cat([graph.edge_score, score[kept]]),
        edge_count=torch.cat([graph.edge_count, graph.edge_count.new_ones(added)]),
        **extras,
    )
