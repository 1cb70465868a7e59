"""Scene graphs as networkx multigraphs, with names in place of indices."""

from collections import Counter
from itertools import accumulate

import networkx as nx
import torch

from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph


def to_networkx(graph: SceneGraph) -> nx.MultiDiGraph:
    """Nodes have `label`, `box`, `score`, `features` and `attributes`; edges have `label`, `score`
    and `count`, and their position as key. In a batch, a node's `graph` says where it belongs.
    """
    graph = graph.unified().detach().cpu()
    result = nx.MultiDiGraph(names=graph.names, feature_shape=graph.features.shape[1:])
    for node, label in enumerate(graph.object_names()):
        box, score = graph.box[node].tolist(), graph.score[node].item()
        result.add_node(
            node, label=label, box=box, score=score, features=graph.features[node], attributes=[]
        )
    for node, name in graph.attributes():
        result.nodes[node]["attributes"].append(name)
    for key, (subject, label, target) in enumerate(graph.relations()):
        score, count = graph.edge_score[key].item(), graph.edge_count[key].item()
        result.add_edge(subject, target, key, label=label, score=score, count=count)
    if "ptr" in graph:
        result.graph["num_graphs"] = graph.num_graphs
        nx.set_node_attributes(result, dict(enumerate(graph.batch.tolist())), "graph")
    return result


def from_networkx(source: nx.DiGraph) -> SceneGraph:
    """The inverse of `to_networkx`. A graph made by hand needs only `label` on nodes and edges."""
    nodes = dict(sorted(source.nodes(data=True), key=lambda node: node[1].get("graph", 0)))
    place = {node: index for index, node in enumerate(nodes)}
    if source.is_multigraph():
        keyed = list(source.edges(keys=True, data=True))
        keyed.sort(key=lambda edge: edge[2] if isinstance(edge[2], int) else len(keyed))
        edges = [(subject, target, data) for subject, target, _, data in keyed]
    else:
        edges = list(source.edges(data=True))

    blank = torch.zeros(source.graph.get("feature_shape", ()) or (0,))
    features = [torch.as_tensor(data.get("features", blank)) for data in nodes.values()]
    graph = SceneGraph.from_names(
        [data["label"] for data in nodes.values()],
        [(place[subject], data["label"], place[target]) for subject, target, data in edges],
        [data.get("box", [0.0] * 4) for data in nodes.values()],
        [(place[node], name) for node in nodes for name in nodes[node].get("attributes", ())],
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
