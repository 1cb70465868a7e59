"""Mozes et al.'s form (section 3.2): each relation becomes a node between its two objects."""

import torch
import torch.nn.functional as F

from graphcap.graph.geometry import union
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import NODE_FIELDS, SceneGraph, with_zero_rows
from graphcap.runtime.errors import GraphcapError

ROLES = ("subject", "object", "attribute")
SUBJECT, OBJECT, ATTRIBUTE = range(3)


def edge_as_node_names(names: Labels) -> Labels:
    nodes = names.objects + names.predicates + names.attributes
    return Labels(nodes, ROLES, names.attributes, original=names)


def to_edge_as_node(graph: SceneGraph, attributes: bool = False) -> SceneGraph:
    """Turns each edge s → o into s → predicate → o.

    Each graph has its objects first, then its predicates, then, with `attributes`, a node for
    each attribute. A predicate's node has the union box of its ends, its edge's score, and zeros
    for features and for fields of your own. Both of its edges take those of the relation.
    """
    graph = graph.unified()
    names, (batch, ptr) = graph.names, graph.membership()
    subject, target = graph.edge_index
    shown = len(graph.attribute_node) if attributes else 0
    described, quality = graph.attribute_node[:shown], graph.attribute_type[:shown]

    first_predicate = len(names.objects)
    first_attribute = first_predicate + len(names.predicates)
    predicate_box = union(graph.box[subject], graph.box[target])
    label = torch.cat([graph.label, first_predicate + graph.edge_type, first_attribute + quality])
    nodes = {
        "label": label,
        "box": torch.cat([graph.box, predicate_box, graph.box[described]]),
        "score": torch.cat([graph.score, graph.edge_score, graph.attribute_score[:shown]]),
    }
    for key in ("features", *graph.extras("node")):
        nodes[key] = with_zero_rows(graph[key], len(subject) + shown)
    edges = {k: with_zero_rows(torch.cat([v, v]), shown) for k, v in graph.extras("edge").items()}
    owner, order = torch.cat([batch, batch[subject], batch[described]]).sort(stable=True)
    place, predicate, attribute = order.argsort().split([len(batch), len(subject), shown])

    role = torch.cat(
        [torch.full_like(ends, kind) for kind, ends in enumerate((subject, target, described))]
    )
    sender = torch.cat([place[subject], predicate, place[described]])
    receiver = torch.cat([predicate, place[target], attribute])
    return graph.replace(
        edge_as_node_names(names),
        torch.searchsorted(owner, torch.arange(len(ptr), device=ptr.device)),
        **{key: value[order] for key, value in nodes.items()},
        **edges,
        edge_index=torch.stack([sender, receiver]),
        edge_type=role,
        edge_score=graph.score.new_ones(len(role)),
        edge_count=torch.cat([graph.edge_count, graph.edge_count, torch.ones_like(described)]),
        attribute_node=place[graph.attribute_node[shown:]],
        attribute_type=graph.attribute_type[shown:],
        attribute_score=graph.attribute_score[shown:],
    )


def from_edge_as_node(graph: SceneGraph) -> SceneGraph:
    """The inverse of `to_edge_as_node`."""
    names = graph.names.original
    if names is None:
        raise GraphcapError("This graph is not in edge-as-node form.")
    sender, receiver = graph.edge_index
    into, out_of, describing = (graph.edge_type == role for role in (SUBJECT, OBJECT, ATTRIBUTE))
    predicate, attribute = receiver[into], receiver[describing]
    target = torch.zeros_like(graph.label)
    target[sender[out_of]] = receiver[out_of]

    is_object = graph.label < len(names.objects)
    objects_before = F.pad(is_object.cumsum(0), (1, 0))
    quality = graph.label[attribute] - len(names.objects) - len(names.predicates)
    return graph.replace(
        names,
        objects_before[graph.membership()[1]],
        **{key: graph[key][is_object] for key in (*NODE_FIELDS, *graph.extras("node"))},
        **{key: value[into] for key, value in graph.extras("edge").items()},
        edge_index=objects_before[torch.stack([sender[into], target[predicate]])],
        edge_type=graph.label[predicate] - len(names.objects),
        edge_score=graph.score[predicate],
        edge_count=graph.edge_count[into],
        attribute_node=objects_before[torch.cat([graph.attribute_node, sender[describing]])],
        attribute_type=torch.cat([graph.attribute_type, quality]),
        attribute_score=torch.cat([graph.attribute_score, graph.score[attribute]]),
    )
