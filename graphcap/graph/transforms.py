"""Views and PyG transforms by name. One that is not built in is given one graph at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.transforms
from torch import Tensor

from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import EDGE_FIELDS, NODE_FIELDS, SceneGraph
from graphcap.graph.views import View
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.modes import seeded
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.registry import Registry

_PYG = {"pyg": "graphcap.graph.transforms:find_pyg_transform"}
TRANSFORMS = Registry(
    "transform",
    {"spatial-edges": ("graphcap.graph.views:Scene", "Adds Yao's spatial edges between objects")},
    _PYG,
)
VIEWS = Registry(
    "view",
    {
        "semantic": ("graphcap.graph.views:Semantic", "The objects and their relations"),
        "spatial": ("graphcap.graph.views:Spatial", "The objects with Yao's spatial edges"),
        "scene": ("graphcap.graph.views:Scene", "Both kinds of edge"),
        "edge-as-node": ("graphcap.graph.views:EdgeAsNode", "Relations as nodes (Mozes et al.)"),
    },
    _PYG,
)
register_view, register_transform = VIEWS.register, TRANSFORMS.register


class LaplacianEigenvectorPE(torch_geometric.transforms.AddLaplacianEigenvectorPE):
    """PyG's, with zeros for the eigenvectors that a graph of `k` nodes or fewer does not have."""

    def forward(self, graph: SceneGraph) -> SceneGraph:
        encoding = graph.box[:, :0]
        if k := min(self.k, graph.num_nodes - 1):
            add = torch_geometric.transforms.AddLaplacianEigenvectorPE(k, "pe", self.is_undirected)
            add.SPARSE_THRESHOLD = torch.inf  # The sparse solver starts at random, and may fail.
            encoding = add(graph).pe.to(encoding.dtype)
        return graph.replace(None, None, **{self.attr_name: F.pad(encoding, (0, self.k - k))})


def find_pyg_transform(name: str) -> Callable[..., Any]:
    if name not in torch_geometric.transforms.__all__:
        raise unknown_name("PyG transform", name, torch_geometric.transforms.__all__)
    if name == "AddLaplacianEigenvectorPE":
        return LaplacianEigenvectorPE
    transform = getattr(torch_geometric.transforms, name)
    if name == "ToUndirected":  # It would add up the labels of the edges that it merges.
        return partial(transform, reduce="max")
    return transform


def example_graph(names: Labels, feature_width: int = 0) -> SceneGraph:
    """A chain of objects with boxes, to find out what a part makes of a graph with these names."""
    node = torch.arange(12, device=HOST)
    corner = torch.stack([node / 20, node % 4 / 8], dim=1).float()
    return SceneGraph(
        label=node % len(names.objects),
        box=torch.cat([corner, corner + 0.3], dim=1),
        features=corner.new_ones(len(node), feature_width),
        edge_index=torch.stack([node[:-1], node[1:]]),
        edge_type=node[1:] % len(names.predicates),
        names=names,
    )


class EachGraph(View):
    """A function of one graph as a view of batches, so that no graph leaks into another.

    It never sees a graph without nodes. Outside training, each graph gets the same random numbers.

    Args:
        example: A graph like those that it will get. Its result gives the names of all results.
    """

    def __init__(self, function: Callable[[SceneGraph], SceneGraph], example: SceneGraph) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.given, self.example = example, self._call(example, training=False)
        self.added = self.example.extras().keys() - example.extras().keys()

    def names(self, names: Labels) -> Labels:
        return self.example.names

    def forward(self, graph: SceneGraph, training: bool = False) -> SceneGraph:
        example = self.example
        if graph.names != self.given.names:  # It has unseen labels.
            example = self._call(self.given.replace(graph.names), training=False)
        results = [
            self._call(own, training).relabel(example.names).replace(example.names)
            if own.num_nodes
            else self._empty_like(own, example)
            for own in to_device(graph, HOST).unbatch()
        ]
        return to_device(SceneGraph.collate(results), graph.label.device)

    def _empty_like(self, graph: SceneGraph, example: SceneGraph) -> SceneGraph:
        empty = example.subgraph(graph.label)
        added = {key: empty[key] for key in self.added}
        return graph.replace(empty.names, **added)

    def _call(self, graph: SceneGraph, training: bool) -> SceneGraph:
        with nullcontext() if training else seeded(0), torch.autocast("cpu", enabled=False):
            result = self.function(graph.clone())
        if not isinstance(result, SceneGraph):
            raise GraphcapError(f"{self.name} must return a SceneGraph: see `graph.replace`.")
        lengths = {key: result[key].size(-1) == result.num_edges for key in EDGE_FIELDS}
        lengths |= {key: len(result[key]) == result.num_nodes for key in NODE_FIELDS}
        if stale := [key for key, fits in lengths.items() if not fits]:
            raise GraphcapError(
                f"{self.name} changed the nodes or edges, but not `{stale[0]}`. "
                "Use `graph.with_edges`, `graph.subgraph` or `graph.replace`."
            )
        if _outside(result.edge_type, result.num_edge_types):
            raise GraphcapError(
                f"{self.name} gave edges a type without a name. "
                "Name all types with `graph.with_edges(edge_index, edge_type, names)`."
            )
        return result


def _outside(indices: Tensor, count: int) -> bool:
    return bool(((indices < 0) | (indices >= count)).any())


def make_view(registry: Registry, name: Any, example: SceneGraph, attributes: bool = False) -> View:
    """A class is built with its options, and a function or an object is taken as it is."""
    if name == "edge-as-node":
        return registry.build(name, attributes=attributes)
    try:
        part = registry.function(name)
        return part if registry.is_built_in(name) else EachGraph(part, example)
    except (AssertionError, AttributeError, KeyError, TypeError) as error:
        if not str(name).startswith("pyg:"):
            raise
        raise GraphcapError(
            f"{name} fails on a scene graph ({error!r}), which has no `x` or `pos`. "
            "Call it from a transform of your own that adds what it needs."
        ) from None
