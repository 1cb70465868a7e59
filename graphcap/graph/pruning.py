"""Mozes et al.'s pruning of predicted graphs (section 4.3)."""

import torch
from pydantic import Field
from torch import Tensor

from graphcap.graph.indexing import rank_in_group
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.settings import Settings


class Pruning(Settings):
    """Applies to predictions, known by a score under 1. Gold objects and graphs pass unchanged."""

    min_score: float | None = Field(default=None, ge=0, le=1)
    """Objects under this confidence are dropped."""
    best_predicate: bool = False
    """Keep only the most confident predicate of each ordered pair."""
    merge_duplicates: bool = False
    """Objects of one label become one node, and repeated relations one edge."""
    max_objects: int | None = Field(default=None, ge=1)
    """The most confident are kept. By default, as many as the largest training graph has."""
    max_relations: int | None = Field(default=None, ge=0)
    """The most confident are kept. By default, as many as the largest training graph has."""


def prune(graph: SceneGraph, pruning: Pruning) -> SceneGraph:
    """Prunes a graph, or each graph of a batch."""
    graph = graph.unified()
    if not _predicted(graph).any():
        return graph
    if pruning.min_score:
        graph = graph.subgraph(graph.score >= pruning.min_score)
    if pruning.best_predicate:
        graph = _keep_best_edges(graph, 1, *graph.edge_index)
    if pruning.merge_duplicates:
        graph = _merge_duplicates(graph)
    if pruning.max_objects is not None:
        rank = rank_in_group(graph.membership()[0], graph.score)
        graph = graph.subgraph((rank < pruning.max_objects) | ~_predicted(graph, edges=False))
    if pruning.max_relations is not None:
        owner = graph.membership()[0][graph.edge_index[0]]
        graph = _keep_best_edges(graph, pruning.max_relations, owner)
    return graph


def _predicted(graph: SceneGraph, edges: bool = True) -> Tensor:
    """[nodes]: whether the node's graph has an object or, with `edges`, an edge scored under 1."""
    batch, _ = graph.membership()
    subjects = graph.edge_index[0, (graph.edge_score < 1) & edges]
    return torch.isin(batch, torch.cat([batch[graph.score < 1], batch[subjects]]))


def _groups(*keys: Tensor) -> Tensor:
    """One group index for each distinct combination of keys."""
    group = torch.zeros_like(keys[0])
    for key in keys:
        group = (group * (1 << 31) + key).unique(return_inverse=True)[1]
    return group


def _keep_best_edges(graph: SceneGraph, most: int, *keys: Tensor) -> SceneGraph:
    subject, target = graph.edge_index
    confidence = graph.score[subject] * graph.edge_score * graph.score[target]
    best = rank_in_group(_groups(*keys), confidence) < most
    return graph.edge_subgraph(best | ~_predicted(graph)[subject])


def _merge_duplicates(graph: SceneGraph) -> SceneGraph:
    predicted = _predicted(graph, edges=False)
    node = torch.arange(graph.num_nodes, device=predicted.device)
    group = _groups(graph.membership()[0], graph.label, node * ~predicted)
    kept = rank_in_group(group, graph.score) == 0
    survivor = torch.zeros_like(node).scatter_(0, group[kept], node[kept])[group]
    graph = graph.replace(edge_index=survivor[graph.edge_index])
    subject, target = graph.edge_index
    graph = graph.edge_subgraph((subject != target) | ~predicted[subject])
    return _keep_best_edges(graph, 1, *graph.edge_index, graph.edge_type).subgraph(kept)
