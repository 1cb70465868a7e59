"""What an encoder sees of a scene graph. Each view is a PyG transform, for batches too."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch_geometric.transforms import BaseTransform

from graphcap.graph.edge_as_node import edge_as_node_names, to_edge_as_node
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import EDGE_FIELDS, SceneGraph, with_zero_rows
from graphcap.graph.spatial import SPATIAL_CLASSES, spatial_graph


class View(BaseTransform):
    uses_relations: ClassVar[bool] = True
    uses_boxes: ClassVar[bool] = False

    def names(self, names: Labels) -> Labels:
        """The names of this view of a graph that has `names`."""
        return names


class Semantic(View):
    """The objects and their relations, as annotated or predicted."""

    def forward(self, graph: SceneGraph) -> SceneGraph:
        return graph.unified()


class Spatial(View):
    """The objects with Yao's spatial edges, from their boxes alone."""

    uses_relations = False
    uses_boxes = True

    def names(self, names: Labels) -> Labels:
        return replace(names, predicates=SPATIAL_CLASSES)

    def forward(self, graph: SceneGraph) -> SceneGraph:
        return spatial_graph(graph.unified())


class Scene(View):
    """Semantic and spatial edges together. The spatial types follow the predicates."""

    uses_boxes = True

    def names(self, names: Labels) -> Labels:
        return replace(names, predicates=names.predicates + SPATIAL_CLASSES)

    def forward(self, graph: SceneGraph) -> SceneGraph:
        graph = graph.unified()
        spatial = spatial_graph(graph)
        spatial.edge_type = spatial.edge_type + graph.num_edge_types
        edges = {key: torch.cat([graph[key], spatial[key]], -1) for key in EDGE_FIELDS}
        for key, value in graph.extras("edge").items():
            edges[key] = with_zero_rows(value, spatial.num_edges)
        return graph.replace(self.names(graph.names), **edges)


class EdgeAsNode(View):
    """Relations as nodes, and with `attributes` the attributes too."""

    def __init__(self, attributes: bool = False) -> None:
        self.attributes = attributes

    def names(self, names: Labels) -> Labels:
        return edge_as_node_names(names)

    def forward(self, graph: SceneGraph) -> SceneGraph:
        return to_edge_as_node(graph, self.attributes)
