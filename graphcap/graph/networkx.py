"""Scene graphs as networkx multigraphs, with names in place of indices."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import networkx as nx
import torch

from graphcap.graph.foreign import (
    BOX_KEYS,
    EDGE_KEYS,
    NODE_KEYS,
    as_attributes,
    first_key,
    relative_boxes,
)
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError


def to_networkx(graph: SceneGraph) -> nx.MultiDiGraph:
    """Nodes have `label`, `box`, `score`, `features` and `attributes`, and `attribute_scores` by
    name where one is under 1. Edges have `label`, `score` and `count`, and their position as key.
    In a batch, a node's `graph` says where it belongs.
    """
    graph = graph.unified().detach().cpu()
    result = nx.MultiDiGraph(names=graph.names, feature_shape=graph.features.shape[1:])
    for node, label in enumerate(graph.object_names()):
        box, score = graph.box[node].tolist(), graph.score[node].item()
        result.add_node(
            node, label=label, box=box, score=score, features=graph.features[node], attributes=[]
        )
    for (node, name), score in zip(graph.attributes(), graph.attribute_score.tolist(), strict=True):
        result.nodes[node]["attributes"].append(name)
        if score != 1:
            result.nodes[node].setdefault("attribute_scores", {})[name] = score
    for key, (subject, label, target) in enumerate(graph.relations()):
        score, count = graph.edge_score[key].item(), graph.edge_count[key].item()
        result.add_edge(subject, target, key, label=label, score=score, count=count)
    if "ptr" in graph:
        result.graph["num_graphs"] = graph.num_graphs
        nx.set_node_attributes(result, dict(enumerate(graph.batch.tolist())), "graph")
    return result


def from_networkx(source: nx.DiGraph) -> SceneGraph:
    """The inverse of `to_networkx`. A graph made by hand needs only a `label` on each edge.

    A node without a `label` or `name` is named by its key, where `monkey:1` is a second monkey.
    """
    if source.number_of_edges() and not source.is_directed():
        raise GraphcapError("An undirected graph cannot tell subject from object. Use nx.DiGraph.")
    nodes = dict(sorted(source.nodes(data=True), key=lambda node: node[1].get("graph", 0)))
    place = {node: index for index, node in enumerate(nodes)}
    if source.is_multigraph():
        keyed = list(source.edges(keys=True, data=True))
        keyed.sort(key=lambda edge: edge[2] if isinstance(edge[2], int) else len(keyed))
        edges = [(subject, target, {"key": key} | data) for subject, target, key, data in keyed]
    else:
        edges = list(source.edges(data=True))

    blank = torch.zeros(source.graph.get("feature_shape", ()) or (0,))
    features = [torch.as_tensor(data.get("features", blank)).float() for data in nodes.values()]
    if len({row.shape for row in features}) > 1:
        raise GraphcapError("Give all nodes `features` of one width, or none.")
    attributes = [
        (place[node], name, float(data.get("attribute_scores", {}).get(name, 1)))
        for node, data in nodes.items()
        for name in as_attributes(data.get("attributes"))
    ]
    graph = SceneGraph.from_names(
        [_object(node, data) for node, data in nodes.items()],
        [(place[edge[0]], _predicate(*edge), place[edge[1]]) for edge in edges],
        relative_boxes(list(map(_box, nodes.values())), source.graph),
        [(node, name) for node, name, _ in attributes],
        attribute_score=torch.tensor([score for *_, score in attributes]),
        score=torch.tensor([float(data.get("score", 1)) for data in nodes.values()]),
        edge_score=torch.tensor([float(data.get("score", 1)) for *_, data in edges]),
        edge_count=torch.tensor([data.get("count", 1) for *_, data in edges], dtype=torch.long),
        features=torch.stack(features)
        if features
        else torch.zeros(0, *source.graph.get("feature_shape", ())),
    )
    if names := source.graph.get("names"):
        extended = Labels.union([names, graph.names])
        graph = graph.relabel(names if extended == Labels.union([names]) else extended)
    if "num_graphs" not in source.graph:
        return graph
    sizes = Counter(data.get("graph", 0) for data in nodes.values())
    ptr = accumulate((sizes[index] for index in range(source.graph["num_graphs"])), initial=0)
    return SceneGraph.batched(graph.fields(), graph.names, torch.tensor(list(ptr)))


def _name(data: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((data[key] for key in keys if isinstance(data.get(key), str)), None)


def _object(node: Any, data: dict[str, Any]) -> str:
    if (name := _name(data, NODE_KEYS)) is not None:
        return name
    if not isinstance(node, str):
        raise GraphcapError(f"Node {node} has no name. Give it one, as in label='giraffe'.")
    return re.sub(r"(?<=\D)[:_.#-]\d+$", "", node)


def _predicate(subject: Any, target: Any, data: dict[str, Any]) -> str:
    if (name := _name(data, (*EDGE_KEYS, "key"))) is None:
        raise GraphcapError(
            f"The edge from {subject} to {target} has no predicate. Give it one, as in label='on'."
        )
    return name


def _box(data: dict[str, Any]) -> list[float]:
    box = data[key] if (key := first_key(data, BOX_KEYS)) else None
    return [0.0] * 4 if box is None else list(map(float, box))
